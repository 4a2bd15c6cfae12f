"""Weekdays and countries as people type them."""

import pytest

from replen_actors.base.weekdays import EVERY_DAY, format_weekdays, parse_weekdays
from replen_actors.settings.calculation import CalculationSettings, Defaults

WORKING_DAYS = "Mon Tue Wed Thu Fri"
TYPED = {
    "Mon Thu": ["mon thu", "THU,MON", "Mo; Th", "Monday and Thursday", "Mon. & Thurs.", "Mondays/Thursdays"],
    WORKING_DAYS: ["Mon-Fri", "Monday to Friday", "mon \u2013 fri", "Mon..Fri", "Mon.-Fri.", "Mon-Wed, Thu-Fri"],
    "Mon Wed Fri": ["Mon-Wed-Fri", "Mon, Weds, Fri", " mon\u00a0wed\tfri "],
    "Mon Tue Sat Sun": ["Sat-Tue", "Saturday through Tuesday", "Sat thru Tue", "weekends and every Mon, Tue"],
    f"{WORKING_DAYS} Sat": ["Weekdays + Sat", "every weekday and Saturday"],
    f"{WORKING_DAYS} Sat Sun": ["daily", "Every day", "Mon-Sun"],
    "": ["", " "],
}


@pytest.mark.parametrize(("typed", "meant"), [(typed, meant) for meant, forms in TYPED.items() for typed in forms])
def test_weekdays_as_typed(typed, meant):
    assert format_weekdays(parse_weekdays(typed)) == Defaults(order_weekdays=typed).order_weekdays == meant


@pytest.mark.parametrize(
    "typed", ["T", "M W F", "1,4", "Mon Thur5", "Montag", "Mon-", "-", ",", "not Sunday", "every other Mon", "TRUE"]
)
def test_what_is_not_clearly_a_weekday_is_refused(typed):
    with pytest.raises(ValueError, match="is not a weekday"):
        parse_weekdays(typed)


def test_every_set_of_weekdays_reads_back():
    assert all(parse_weekdays(format_weekdays(bits)) == bits for bits in range(EVERY_DAY + 1))


def test_a_setting_may_list_its_weekdays():
    assert Defaults(delivery_weekdays=["thu", "Monday"]).delivery_weekdays == "Mon Thu"


@pytest.mark.parametrize(("typed", "meant"), [("GB", "GB"), (" dk ", "DK"), ("us-ca", "US-CA"), ("GB-SCT", "GB-SCT")])
def test_countries_as_typed(typed, meant):
    assert CalculationSettings(country=typed).country == meant


@pytest.mark.parametrize(("typed", "why"), [("Denmark", "its ISO code"), ("", "its ISO code"), ("GB-XX", "ENG, NIR")])
def test_an_unknown_country_is_refused(typed, why):
    with pytest.raises(ValueError, match=why):
        CalculationSettings(country=typed)
