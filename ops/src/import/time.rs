//! Times as exports and spreadsheets spell them. No I/O.

use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};
use likestream_common::Stamp;

use super::options::{DateOrder, FormatOptions, TimeUnit};

/// A zero that stands for "unknown" lands on 1970-01-01 in every zone.
const EARLIEST: Stamp = Stamp(86_400_000_000);
/// As seconds this is in 1973. A smaller number is more likely a rating, 20200403 or a spreadsheet's day.
const LEAST_OBVIOUS_NUMBER: i128 = 100_000_000;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

const UNREADABLE: &str =
    "is not a time like 2020-04-03 10:00:00; pass --time for another column, or --no-time";
const TOO_EARLY: &str = "is not after 1970-01-01; pass --no-time, or --skip-bad to leave such rows out";
const TOO_LATE: &str = "is in the future; pass --time-zone or --time-unit if one is missing, or --no-time";
const AMBIGUOUS_DATE: &str = "can be read in more than one order; pass --date-order dmy, mdy or ymd";
const AMBIGUOUS_NUMBER: &str = "is too small for a Unix time; pass --time-unit if it is one, or --no-time";
const UNKNOWN_ZONE: &str = "names its zone in a way that is not clear; leave that out and pass --time-zone";

type Parsed<T> = Result<T, &'static str>;

/// On failure, gives what is wrong with the text, and the flag that settles it.
pub fn parse(text: &str, options: &FormatOptions, latest: Stamp) -> Parsed<Stamp> {
    let microseconds = match unix_parts(text) {
        Some((whole, millionths)) => unix(whole, millionths, options.time_unit)?,
        None => civil(&text.to_lowercase(), options)?.into(),
    };
    match microseconds {
        _ if microseconds < EARLIEST.0.into() => Err(TOO_EARLY),
        _ if microseconds > latest.0.into() => Err(TOO_LATE),
        _ => Ok(Stamp(microseconds as i64)),
    }
}

/// Whether a column of such cells is a column of times, even if they need a flag.
pub fn looks_like_one(text: &str) -> bool {
    const YEAR_2000: i128 = 946_684_800_000_000;
    const YEAR_2100: i128 = 4_102_444_800_000_000;
    match unix_parts(text) {
        Some((whole, _)) => unix(whole, 0, None).is_ok_and(|time| (YEAR_2000..YEAR_2100).contains(&time)),
        None => civil(&text.to_lowercase(), &FormatOptions::default()) != Err(UNREADABLE),
    }
}

fn unix_parts(text: &str) -> Option<(i128, i128)> {
    let (whole, decimals) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    Some((whole.parse::<i64>().ok()?.into(), (fraction(decimals)? / 1000).into()))
}

/// In billionths.
fn fraction(digits: &str) -> Option<i32> {
    let is_digits = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_digits.then(|| {
        digits.bytes().chain([b'0'; 9]).take(9).fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0'))
    })
}

fn unix(whole: i128, millionths: i128, unit: Option<TimeUnit>) -> Parsed<i128> {
    let by_size = match whole / LEAST_OBVIOUS_NUMBER {
        _ if whole <= 0 => return Err(TOO_EARLY),
        0 => None,
        1..1_000 => Some(TimeUnit::S),
        1_000..1_000_000 => Some(TimeUnit::Ms),
        1_000_000..1_000_000_000 => Some(TimeUnit::Us),
        _ => Some(TimeUnit::Ns),
    };
    let divisor = match unit.or(by_size).ok_or(AMBIGUOUS_NUMBER)? {
        TimeUnit::S => 1,
        TimeUnit::Ms => 1_000,
        TimeUnit::Us => 1_000_000,
        TimeUnit::Ns => 1_000_000_000,
    };
    Ok((whole * 1_000_000 + millionths) / divisor)
}

fn civil(text: &str, options: &FormatOptions) -> Parsed<i64> {
    let clock_start =
        text.find(':').map(|colon| text[..colon].trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let (day, rest) = text.split_at(clock_start.unwrap_or(text.len()));
    let (time, zone) = if rest.is_empty() { (Time::midnight(), None) } else { clock(rest)? };
    let day = day.trim_end_matches(" at ").trim_end_matches('t');
    let zone = zone.map(TimeZone::fixed).or_else(|| options.time_zone.clone()).unwrap_or(TimeZone::UTC);
    let timestamp = zone.to_timestamp(date(day, options.date_order)?.to_datetime(time));
    Ok(timestamp.map_err(|_| TOO_LATE)?.as_microsecond())
}

fn date(text: &str, order: Option<DateOrder>) -> Parsed<Date> {
    let is_named =
        |names: &[&str], word: &str| names.iter().position(|name| word.len() >= 3 && name.starts_with(word));
    let words = text
        .split([' ', '-', '/', '.', ','])
        .filter(|word| !word.is_empty() && is_named(&WEEKDAYS, word).is_none());
    let words: [&str; 3] = words.collect::<Vec<_>>().try_into().map_err(|_| UNREADABLE)?;
    let month_place = words.iter().position(|word| is_named(&MONTHS, word).is_some());
    let number = |word: &str| match is_named(&MONTHS, word) {
        Some(month) => Ok(month as i16 + 1),
        None => word.trim_end_matches(['s', 't', 'n', 'd', 'r', 'h']).parse::<i16>().map_err(|_| UNREADABLE),
    };
    let [first, second, third] = [number(words[0])?, number(words[1])?, number(words[2])?];
    let order = match (month_place, order) {
        (Some(0), _) => DateOrder::Mdy,
        (Some(2), _) => return Err(UNREADABLE),
        _ if words[0].len() == 4 && words[0].parse::<i16>().is_ok() => DateOrder::Ymd,
        (Some(_), Some(DateOrder::Ymd)) => DateOrder::Ymd,
        (Some(_), _) => DateOrder::Dmy,
        (None, Some(order)) => order,
        (None, None) if words[2].len() == 4 && (first > 12 || first == second) => DateOrder::Dmy,
        (None, None) if words[2].len() == 4 && second > 12 => DateOrder::Mdy,
        (None, None) => return Err(AMBIGUOUS_DATE),
    };
    let (year, month, day) = match order {
        DateOrder::Dmy => (third, second, first),
        DateOrder::Mdy => (third, first, second),
        DateOrder::Ymd => (first, second, third),
    };
    let year = match year {
        _ if words.iter().any(|word| word.len() == 4 && word.parse() == Ok(year)) => year,
        0..70 => 2000 + year,
        70..100 => 1900 + year,
        _ => return Err(UNREADABLE),
    };
    if year < 1970 {
        return Err(TOO_EARLY);
    }
    let small = |number: i16| i8::try_from(number).map_err(|_| UNREADABLE);
    Date::new(year, small(month)?, small(day)?).map_err(|_| UNREADABLE)
}

fn clock(text: &str) -> Parsed<(Time, Option<Offset>)> {
    let (digits, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(text.len()));
    let (whole, decimals) = digits.split_once(['.', ',']).unwrap_or((digits, "0"));
    let parts: Vec<i8> =
        whole.split(':').map(str::parse).collect::<Result<_, _>>().map_err(|_| UNREADABLE)?;
    let ([hour, minute, second] | [hour, minute, second, _]) = [&parts[..], &[0]].concat()[..] else {
        return Err(UNREADABLE);
    };
    let rest = rest.trim();
    let (hour, zone) = match (rest.strip_prefix("am"), rest.strip_prefix("pm")) {
        (Some(zone), _) if hour <= 12 => (hour % 12, zone),
        (_, Some(zone)) => (hour % 12 + 12, zone),
        _ => (hour, rest),
    };
    let time = Time::new(hour, minute, second.min(59), fraction(decimals).ok_or(UNREADABLE)?)
        .map_err(|_| UNREADABLE)?;
    let offset = match zone.trim() {
        "" => None,
        "z" | "utc" | "gmt" => Some(Offset::UTC),
        zone => {
            let offset = zone.trim_start_matches("utc").trim_start_matches("gmt").trim_end_matches(" utc");
            let zone = jiff::fmt::temporal::DateTimeParser::new()
                .parse_time_zone(offset)
                .ok()
                .filter(|_| offset.starts_with(['+', '-']));
            Some(zone.and_then(|zone| zone.to_fixed_offset().ok()).ok_or(UNKNOWN_ZONE)?)
        }
    };
    Ok((time, offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Parsed<String> {
        parse(text, &FormatOptions::default(), Stamp(1_800_000_000_000_000)).map(Stamp::to_rfc3339)
    }

    #[test]
    fn one_moment_in_many_spellings() {
        let spellings = "2020-04-23T15:04:00Z|2020-04-23 15:04:00|2020-04-23t17:04:00.000+02:00|2020/4/23 15:04|\
            2020-04-23 10:04:00 -0500|2020-04-23 15:04:00+00|2020-04-23 15:04:00 UTC|4/23/2020 3:04 PM|23.04.2020 15:04|\
            23-Apr-20 15:04|April 23rd, 2020 at 3:04pm|Thu, 23 Apr 2020 15:04:00 GMT|1587654240|1587654240.0|\
            1587654240000|1587654240000000|1587654240000000000";
        for text in spellings.split('|') {
            assert_eq!(read(text).as_deref(), Ok("2020-04-23T15:04:00.000000Z"), "{text}");
        }
        assert_eq!(read("2020-04-23 12:00:00.1234569 AM").unwrap(), "2020-04-23T00:00:00.123456Z");
    }

    #[test]
    fn what_would_be_a_guess_is_refused() {
        for (cause, texts) in [
            (AMBIGUOUS_DATE, "03/04/2020|03.04.2020|20/04/23"),
            (AMBIGUOUS_NUMBER, "5|20200423|43944.5"),
            (TOO_EARLY, "0|-5|0000-00-00 00:00:00|1970-01-01 01:00:00|1969-12-31"),
            (TOO_LATE, "2999-01-01|9999999999|9999-12-31 23:59:59"),
            (UNKNOWN_ZONE, "2020-04-23 15:04 CST"),
            (UNREADABLE, "yesterday|2020-02-30|2020-04-23 25:00|1.58765E+12|15:04|é:é"),
        ] {
            texts.split('|').for_each(|text| assert_eq!(read(text), Err(cause), "{text}"));
        }
    }
}
