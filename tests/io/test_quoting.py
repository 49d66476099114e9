import pytest

from statewise.data import read
from statewise.errors import InputError


@pytest.fixture
def log(tmp_path):
    """Reads 400 rows, with the cells of `notes` in one column from row `at` on."""

    def write_and_read(notes, place=2, at=2, separator=",", last="1.5"):
        rows = [[str(row), f"{row**2 % 7}.5"] for row in range(400)]
        rows[-1][1] = last
        for row, cells in enumerate(rows):
            cells.insert(place, notes[row - at] if 0 <= row - at < len(notes) else "ok")
        names = ["time", "heat"]
        names.insert(place, "note")
        (tmp_path / "log.csv").write_text("\n".join(separator.join(cells) for cells in [names, *rows]) + "\n")
        return read(tmp_path / "log.csv")

    return write_and_read


@pytest.mark.parametrize("at", [2, 350])
@pytest.mark.parametrize("separator", ",;|")
@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("notes", [['"', '"'], ['"', "ok", "ok", '"'], ['"'] * 4, ['"about', 'half 6"']])
def test_stray_marks_never_swallow_a_row(log, notes, place, separator, at):
    with pytest.raises(InputError, match=f"line {at + 2} has a quotation mark"):
        log(notes, place, at, separator)


@pytest.mark.parametrize("line", ['1,",2.5,"', '1," ,2.5,"', '1,"B,2.5,Al"'])
def test_stray_marks_on_one_line_never_swallow_a_cell(tmp_path, line):
    (tmp_path / "log.csv").write_text(f"time,site,heat,who\n0,A,1.5,Jo\n{line}\n2,B,0.5,Al\n3,B,1.5,Al\n")
    with pytest.raises(InputError, match=r"line 3 has a quotation mark.*ditto"):
        read(tmp_path / "log.csv")


def test_quoted_commas_in_a_short_row_are_no_fault(tmp_path):
    (tmp_path / "log.csv").write_text('heat,flow,who\n"1,5","2,5",Jo\n"0,5","3,5",\n"2,5"\n"1,5","0,5",Al\n')
    assert read(tmp_path / "log.csv").values[:, 0].tolist() == [1.5, 0.5, 2.5, 1.5]


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("note", ["two\nlines", "a, b, c\nd, e, f", "\nopen\n\nshut\n", "valves\n1, 2", ",", ", a\nb"])
def test_a_real_cell_of_several_lines_is_kept_and_counted(log, note, place):
    data = log([f'"{note}"'], place)
    assert data.n_rows == 400 and data.extra["note"][2] == note.strip()
    with pytest.raises(InputError, match=f"line {401 + note.count(chr(10))}\\b"):
        log([f'"{note}"'], place, last="broken")
