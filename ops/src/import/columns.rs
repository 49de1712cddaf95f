//! Which columns hold the actor, the target and the time. No I/O.

use anyhow::{anyhow, bail};

use super::options::{FormatOptions, SourceOptions};
use super::time;

const ACTORS: &str = "actor user uid u follower liker voter fan member account profile person customer source src \
    from fromnode fromuser sourceuser likedby subscriber username";
const TARGETS: &str = "target post item followee followed following followeduser followinguser followable to tonode \
    touser targetuser targetaccount dst dest destination object likeable likable votable article comment photo video \
    tweet status content product page slug";
/// Without `_id`, these as often describe a like as name one of its ends.
const VAGUE: &str = "source status content comment page profile";
const DELETIONS: &str = "deleted deletedat isdeleted discardedat removedat unlikedat unfollowedat";
const CREATION_TIMES: &str = "createdat created createdon createddate createdtime createtime createdate datecreated \
    creationtime creationdate insertedat likedat likedon followedat followedon votedat createdutc";
const TIMES: &str = "time timestamp ts date datetime at when since timestampms unixtime epoch dateline";

pub struct Column {
    /// As it is written.
    name: Option<String>,
    /// In lower case, without punctuation and a final `id`.
    stem: String,
    pub holds_times: bool,
    is_empty: bool,
    /// 1, 2, 3 and so on, as a key or a row number does.
    counts_up: bool,
    pub holds_numbers: bool,
}

#[derive(Clone, Copy)]
pub struct Chosen {
    pub actor: usize,
    pub target: usize,
    pub time: Option<usize>,
}

fn plain(name: &str) -> String {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn stem(name: &str) -> String {
    let plain = plain(name);
    let stem =
        ["uuid", "id"].iter().find_map(|suffix| plain.strip_suffix(suffix)).filter(|stem| !stem.is_empty());
    stem.unwrap_or(&plain).into()
}

fn is_among(names: &str, stem: &str) -> bool {
    names.split(' ').any(|name| name == stem)
}

pub fn is_known_name(name: &str) -> bool {
    [ACTORS, TARGETS, CREATION_TIMES, TIMES, "id"].iter().any(|names| is_among(names, &stem(name)))
        || name.to_lowercase().ends_with("_id")
}

impl Column {
    pub fn new<'a>(name: Option<&str>, values: impl Iterator<Item = &'a str>) -> Self {
        let values: Vec<&str> = values.filter(|value| !matches!(*value, "" | "NULL" | "\\N")).collect();
        let numbers: Vec<u64> = values.iter().map_while(|value| value.parse().ok()).collect();
        let name = name.filter(|name| !name.is_empty());
        Self {
            stem: name.map(stem).unwrap_or_default(),
            holds_times: values.iter().filter(|value| time::looks_like_one(value)).count() * 2 > values.len(),
            is_empty: name.is_none() && values.is_empty(),
            counts_up: numbers.len() > 2
                && numbers.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1])),
            holds_numbers: !numbers.is_empty(),
            name: name.map(Into::into),
        }
    }

    pub fn is_same_name(left: &str, right: &str) -> bool {
        plain(left) == plain(right)
    }

    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }
}

fn label(columns: &[Column], index: usize) -> String {
    columns[index].name.as_ref().map_or(format!("column {}", index + 1), |name| format!("{name:?}"))
}

fn list(columns: &[Column]) -> String {
    (0..columns.len()).take(30).map(|index| label(columns, index)).collect::<Vec<_>>().join(", ")
}

fn given(columns: &[Column], flag: &str, wanted: Option<&String>) -> anyhow::Result<Option<usize>> {
    let Some(wanted) = wanted else { return Ok(None) };
    let by_number = || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < columns.len());
    let exactly = columns.iter().position(|column| column.name() == wanted);
    let roughly = || {
        columns.iter().position(|column| column.name.is_some() && Column::is_same_name(column.name(), wanted))
    };
    let found = exactly.or_else(by_number).or_else(roughly);
    found.map(Some).ok_or_else(|| anyhow!("{flag} names no column; there are {}", list(columns)))
}

fn only(mut indexes: impl Iterator<Item = usize>) -> Option<usize> {
    indexes.next().filter(|_| indexes.next().is_none())
}

/// A table may keep deleted likes, or those of posts beside those of comments with the same ids.
fn check_all_rows_count(columns: &[Column], target: usize) -> anyhow::Result<()> {
    let kind = format!("{}type", columns[target].stem);
    match columns.iter().find(|column| column.stem == kind || is_among(DELETIONS, &column.stem)) {
        None => Ok(()),
        Some(column) => bail!(
            "{:?} may set some rows apart, but all would become edges; give a view or a file with only those that \
             should, or pass --target {} to take all",
            column.name(),
            label(columns, target)
        ),
    }
}

impl Chosen {
    /// Takes the flags' columns, then the obvious ones, and refuses to guess.
    pub fn find(columns: &[Column], source: &SourceOptions, format: &FormatOptions) -> anyhow::Result<Self> {
        let mut actor = given(columns, "--actor", source.actor.as_ref())?;
        let mut target = given(columns, "--target", source.target.as_ref())?;
        let time = given(columns, "--time", format.time.as_ref())?;
        let free = |taken: [Option<usize>; 3]| {
            (0..columns.len()).filter(move |&index| !taken.contains(&Some(index)) && !columns[index].is_empty)
        };
        let named = |taken, names: &'static str| {
            free(taken).filter(move |&index| is_among(names, &columns[index].stem))
        };
        let has_names = columns.iter().any(|column| column.name.is_some());

        if has_names {
            let best = |taken, own, names| only(named(taken, own)).or_else(|| only(named(taken, names)));
            actor = actor.or_else(|| best([None, target, time], "actor", ACTORS));
            target = target.or_else(|| best([actor, None, time], "target", TARGETS));
        }
        let is_time = |index: &usize| {
            is_among(CREATION_TIMES, &columns[*index].stem)
                || is_among(TIMES, &columns[*index].stem)
                || columns[*index].holds_times
        };
        let mut rest: Vec<usize> =
            free([actor, target, time]).filter(|&index| columns[index].stem != "id").collect();
        let missing = usize::from(actor.is_none()) + usize::from(target.is_none());
        if rest.len() > missing {
            // Long ids look like Unix times, so with no names only a last column is taken for one.
            let last = rest
                .last()
                .copied()
                .filter(|_| !(columns[rest[0]].counts_up && columns[rest[rest.len() - 1]].holds_numbers));
            rest.retain(|index| !is_time(index) || (!has_names && Some(*index) != last));
        }
        let is_vague = |index: usize| is_among(VAGUE, &plain(columns[index].name()));
        let is_graph = target.is_some_and(|target| plain(columns[target].name()) == "target");
        let has_doubt = rest.iter().any(|index| !is_time(index))
            && ((source.actor.is_none() && actor.is_some_and(is_vague) && !is_graph)
                || (source.target.is_none() && target.is_some_and(is_vague)));
        let is_named_time =
            |index: usize| [CREATION_TIMES, TIMES].iter().any(|names| is_among(names, &columns[index].stem));
        let (actor, target) = match (actor, target, &rest[..]) {
            (Some(actor), Some(target), _) if !has_doubt => (actor, target),
            (None, Some(target), &[actor]) if !is_named_time(actor) => (actor, target),
            // `followed_by` is no target.
            (Some(actor), None, &[target])
                if !is_named_time(target) && !columns[target].stem.ends_with("by") =>
            {
                (actor, target)
            }
            (None, None, &[actor, target]) if !has_names => (actor, target),
            _ => bail!(
                "cannot tell the actor and the target among {}; pass --actor and --target, each with a name or a number{}",
                list(columns),
                if has_names { ", or --no-header if that is a row of data" } else { "" }
            ),
        };
        if actor == target {
            bail!("--actor and --target name the same column");
        }
        if source.target.is_none() {
            check_all_rows_count(columns, target)?;
        }

        let taken = [Some(actor), Some(target), None];
        let candidates: Vec<usize> = free(taken)
            .filter(|index| is_time(index) && !columns[*index].name().to_lowercase().ends_with("id"))
            .collect();
        let time = match (time.or_else(|| only(named(taken, CREATION_TIMES))), &candidates[..]) {
            _ if format.no_time => None,
            (time @ Some(_), _) | (time, []) => time,
            (None, &[time]) if !has_names || is_among(TIMES, &columns[time].stem) => Some(time),
            _ => bail!("cannot tell the time among {}; pass --time or --no-time", list(columns)),
        };
        Ok(Self { actor, target, time })
    }

    pub fn describe(self, columns: &[Column]) -> String {
        let time = self
            .time
            .map_or("there is no time".into(), |time| format!("the time is {}", label(columns, time)));
        format!(
            "The actor is {}, the target is {}, and {time}.",
            label(columns, self.actor),
            label(columns, self.target)
        )
    }
}
