site_name: statewise
site_description: Fast, exact hidden Markov models
strict: true
hooks: [docs/build.py]  # adds the home page, the navigation, the generated reference and the figures
exclude_docs: "*.py"
use_directory_urls: false  # so that the site can be read from a folder
validation:
  anchors: warn
  omitted_files: warn
theme:
  name: readthedocs
  navigation_depth: 2
extra_css: [site.css]
markdown_extensions:
  - admonition
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            heading_level: 1
