//! Reading limits as people write them.

use std::cmp::Ordering;
use std::str::FromStr;

use super::{Limit, Metric};
use crate::{Error, Result, refused};

const RELATIONS: [(&str, Ordering, bool); 6] = [
    ("<=", Ordering::Less, true),
    (">=", Ordering::Greater, true),
    ("≤", Ordering::Less, true),
    ("≥", Ordering::Greater, true),
    ("<", Ordering::Less, false),
    (">", Ordering::Greater, false),
];

const DECIMAL: [(&str, f64); 5] = [("", 1.0), ("k", 1e3), ("m", 1e6), ("g", 1e9), ("t", 1e12)];
const BINARY: [(&str, f64); 4] =
    [("ki", 1024.0), ("mi", 1_048_576.0), ("gi", 1_073_741_824.0), ("ti", 1_099_511_627_776.0)];
const WORDS: [(&str, f64); 3] = [("thousand", 1e3), ("million", 1e6), ("billion", 1e9)];

impl FromStr for Limit {
    type Err = Error;

    /// Reads `latency < 2 us`, or `latency=<2us`, which is `metric=condition`.
    fn from_str(text: &str) -> Result<Self> {
        let end_of_metric = text.find(['=', '<', '>', '≤', '≥']).ok_or_else(|| {
            refused!("the limit `{text}` has no < or >; write it as 'latency < 2 us', in quotes")
        })?;
        let (metric, condition) = text.split_at(end_of_metric);
        Self::new(metric, condition.strip_prefix('=').unwrap_or(condition))
    }
}

impl Limit {
    /// A limit from a plan's table, such as `latency = "< 2 us"`.
    pub fn new(metric: &str, condition: &str) -> Result<Self> {
        let (metric, condition) = (metric.trim(), condition.trim());
        parse(metric, condition).map_err(|why| refused!("the limit `{metric} {condition}` {why}"))
    }
}

fn parse(metric: &str, condition: &str) -> Result<Limit, &'static str> {
    let metric = match metric.to_lowercase().as_str() {
        "latency" => Metric::Latency,
        "p99" => Metric::P99,
        "p99.9" | "p999" => Metric::P999,
        "bandwidth" => Metric::Bandwidth,
        "rate" => Metric::Rate,
        _ => return Err("has an unknown metric; use latency, p99, p99.9, bandwidth or rate"),
    };
    let (quantity, side, inclusive) = RELATIONS
        .iter()
        .find_map(|&(sign, side, inclusive)| Some((condition.strip_prefix(sign)?, side, inclusive)))
        .ok_or("needs <, <=, > or >= before its number")?;
    let (amount, unit) = split_number(quantity.trim_start())
        .ok_or("needs a number of zero or more, such as 2, 0.5 or 1e6, without commas")?;
    let unit = unit.split_whitespace().collect::<Vec<_>>().join(" ");
    let packed = unit.replace(' ', "");
    let scale = match metric {
        Metric::Latency | Metric::P99 | Metric::P999 => seconds(&packed)?,
        Metric::Bandwidth => bytes_per_second(&packed)?,
        Metric::Rate => messages_per_second(&packed)?,
    };
    let unit = if unit.is_empty() { "msg/s".into() } else { unit };
    Ok(Limit { metric, side, inclusive, amount, unit, scale })
}

fn split_number(text: &str) -> Option<(f64, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && !".,_eE+-".contains(c));
    let (number, unit) = text.split_at(end.unwrap_or(text.len()));
    let number: f64 = number.replace('_', "").parse().ok()?;
    (number.is_finite() && number.is_sign_positive()).then_some((number, unit))
}

fn seconds(unit: &str) -> Result<f64, &'static str> {
    match unit.to_lowercase().as_str() {
        "ns" | "nsec" => Ok(1e-9),
        // The micro sign and the Greek letter.
        "us" | "usec" | "\u{B5}s" | "\u{3BC}s" => Ok(1e-6),
        "ms" | "msec" => Ok(1e-3),
        "s" | "sec" => Ok(1.0),
        _ => Err("needs a unit of time: ns, us, µs, ms or s"),
    }
}

fn without_per_second(unit: &str) -> Option<&str> {
    let endings = ["/s", "/sec", "/second", "persecond", "asecond", "ps"];
    endings.iter().find_map(|ending| unit.strip_suffix(ending))
}

fn bytes_per_second(unit: &str) -> Result<f64, &'static str> {
    const UNKNOWN: &str = "needs a unit of bandwidth, such as MB/s, GiB/s or Gbit/s";
    let amount = without_per_second(unit).ok_or(UNKNOWN)?;
    let lower = amount.to_lowercase();
    let (scale, noun) = (DECIMAL.iter().chain(&BINARY))
        .filter_map(|&(prefix, scale)| Some((scale, lower.strip_prefix(prefix)?)))
        .find(|(_, noun)| ["b", "bit", "bits", "byte", "bytes"].contains(noun))
        .ok_or(UNKNOWN)?;
    match noun {
        // Whoever writes no capital at all may mean either.
        "b" if amount == lower => {
            Err("could mean bits or bytes; write Gbit/s or Mbit/s for bits, GB/s or MB/s for bytes")
        }
        "b" if amount.ends_with('B') => Ok(scale),
        "byte" | "bytes" => Ok(scale),
        _ => Ok(scale / 8.0),
    }
}

fn messages_per_second(unit: &str) -> Result<f64, &'static str> {
    const NOUNS: [&str; 8] = ["", "msg", "msgs", "message", "messages", "op", "ops", "operations"];
    let unit = unit.to_lowercase();
    let is_noun =
        |rest| [Some(rest), without_per_second(rest)].iter().flatten().any(|n| NOUNS.contains(n));
    (DECIMAL.iter().chain(&WORDS))
        .find(|(prefix, _)| unit.strip_prefix(prefix).is_some_and(is_noun))
        .map(|&(_, scale)| scale)
        .ok_or("needs a unit of rate, such as msg/s, k msg/s or M msg/s")
}
