"""When a cron line ticks in a time zone. Times are in milliseconds since the epoch."""

from datetime import UTC, datetime, tzinfo
from typing import Final
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from ..exceptions import InvalidArgumentError

_NICKNAMES: Final = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FORM: Final = "the fields are minute, hour, day of month, month and day of week, as '30 9 * * 1-5'"


class Cron:
    """A fixed time of day ticks once on a day when the clocks skip it or repeat it."""

    def __init__(self, line: object, tz: object) -> None:
        if not isinstance(line, str):
            raise InvalidArgumentError(f"cron is a str, not {line!r:.40}; {_FORM}")
        self.line, self.tz, self._zone = " ".join(line.split()), str(tz), _zone_named(tz)
        self._fields = _NICKNAMES.get(self.line.lower(), self.line)
        try:
            CronSim(self._fields, datetime.now(UTC))
        except (CronSimError, ValueError) as error:
            raise InvalidArgumentError(
                f"the cron line {line!r:.80} is invalid ({str(error).lower()}); {_FORM}"
            ) from None

    def after(self, time: int) -> int:
        """The first tick that is later than `time`."""
        # In a repeated hour, the first that it gives may be in the hour's first round.
        for tick in map(_ms, CronSim(self._fields, self._local(time))):
            if tick > time:
                return tick
        raise InvalidArgumentError(f"the cron line {self.line!r:.80} never ticks; {_FORM}")

    def last(self, known: int, now: int) -> int:
        """The last tick up to `now`, given an earlier one."""
        earlier = map(_ms, CronSim(self._fields, self._local(now), reverse=True))
        tick = max(known, next((each for each in earlier if each <= now), known))
        # Going backwards passes over a tick that a change of the clocks has moved.
        while (later := self.after(tick)) <= now:
            tick = later
        return tick

    def _local(self, time: int) -> datetime:
        return datetime.fromtimestamp(time // 1000, self._zone)


def _ms(moment: datetime) -> int:
    return int(moment.timestamp()) * 1000


def _zone_named(tz: object) -> tzinfo:
    if tz == "UTC" or tz is UTC:  # It needs no database of zones.
        return UTC
    try:
        if isinstance(tz, str | ZoneInfo):
            return ZoneInfo(str(tz))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        pass
    raise InvalidArgumentError(
        f"tz is the name of a time zone, such as 'Europe/Paris', and {tz!r:.60} is not known here; "
        "on a system with no database of zones, install tzdata"
    )
