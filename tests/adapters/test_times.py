from coincide.adapters.times import with_dates


def test_a_stamp_in_an_answer_is_also_given_as_a_date():
    answer = "assay was 31.4 at t_ns = 1742403600000000000."

    assert with_dates(answer) == "assay was 31.4 at t_ns = 1742403600000000000 (2025-03-19 17:00:00.000+00:00)."
