//! The units of limits, as people write them.

use crate::record::Unit;

const DECIMAL: [(&str, f64); 5] = [("", 1.0), ("k", 1e3), ("m", 1e6), ("g", 1e9), ("t", 1e12)];
const BINARY: [(&str, f64); 4] =
    [("ki", 1024.0), ("mi", 1_048_576.0), ("gi", 1_073_741_824.0), ("ti", 1_099_511_627_776.0)];
const WORDS: [(&str, f64); 3] = [("thousand", 1e3), ("million", 1e6), ("billion", 1e9)];

/// One `written` unit as the record would have it, or what is wrong with it.
pub fn of(written: &str, unit: Unit) -> Result<f64, &'static str> {
    let packed = written.replace(' ', "");
    match unit {
        Unit::Seconds => seconds(&packed),
        Unit::BytesPerSecond => bytes_per_second(&packed),
        Unit::PerSecond => messages_per_second(&packed),
        Unit::Number if packed.is_empty() => Ok(1.0),
        Unit::Number => Err("needs a bare number, without a unit"),
    }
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
        .ok_or("needs a unit of rate, such as /s, k/s, M/s or M msg/s")
}
