from statewise.chain.build import first_order  # noqa
