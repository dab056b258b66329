"""The headline: about the control if there is one, and explicit where no test can conclude."""

import pytest
from synthetic_studies import RANKED_OBJECTIVES, build_synthetic_study


def get_overview_text(problem_count, control=None, cells=RANKED_OBJECTIVES):
    study = build_synthetic_study({f"p{k}": cells for k in range(problem_count)})
    return " ".join(study.overview(control=control).split())


# The lowest corrected p-value is 2 / 2**problems times 6 pairs, or times 3 with a control.
@pytest.mark.parametrize(("control", "required_count"), [(None, 8), ("mine", 7)])
def test_too_few_problems_is_stated_until_a_test_can_be_significant(control, required_count):
    for problem_count in (2, required_count - 1):
        text = get_overview_text(problem_count, control)
        assert "too few problems" in text
        assert f"differ on {problem_count}, and the test needs {required_count}." in text
        assert "chance" not in text
    text = get_overview_text(required_count, control)
    assert "too few" not in text
    assert "significant" in text


def test_headline_across_problems_is_about_the_control():
    assert (
        "Across 7 problems, mine ranks 2 of 4, behind best. Its mean rank is 2.00. "
        "It is significantly better than close and worse. It is significantly worse than best."
    ) in get_overview_text(7, "mine")


def test_headline_on_one_problem_is_about_the_control():
    text = get_overview_text(1, "mine")
    assert "On p0, mine ranks 2 of 4, behind best." in text
    assert "worse than best. It is not clearly different from close." in text


def test_control_that_refused_or_is_unknown():
    cells = RANKED_OBJECTIVES | {"mine": [None]}
    assert "mine has no result on p0" in get_overview_text(1, "mine", cells)
    assert "mine has no rank" in get_overview_text(2, "mine", cells)
    with pytest.raises(ValueError, match="control"):
        get_overview_text(2, "mien")
