import statewise as sw


def test_a_list_of_paths_is_a_sequence_each(tmp_path):
    for name, text in [("a.csv", "x\n1.5\n2.5\n"), ("b.csv", "x\n0.5\n")]:
        (tmp_path / name).write_text(text)
    data = sw.read([tmp_path / "b.csv", tmp_path / "a.csv"])
    assert (data.names, data.values.ravel().tolist()) == (["b.csv", "a.csv"], [0.5, 1.5, 2.5])


def test_naming_the_only_sensor_keeps_sequences_apart(tmp_path):
    path = tmp_path / "runs.csv"
    path.write_text("experiment,x\n" + "".join(f"{row // 10},{row * 7 % 5}.5\n" for row in range(20)))
    assert sw.read(path).lengths.tolist() == sw.read(path, columns="x").lengths.tolist() == [10, 10]
