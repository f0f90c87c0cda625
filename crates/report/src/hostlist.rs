//! Lists of hosts as Slurm writes them: `n[001-012,014],gpu3`.

use itertools::Itertools;

use crate::{Result, refused};

const MOST_HOSTS: usize = 1 << 20;

/// Slurm's name for a host has no domain, and nothing that tells namesakes apart.
pub fn short_name(host: &str) -> &str {
    host.split(['.', '@', '#']).next().unwrap_or(host)
}

/// Every name in the list, in order.
pub fn expand(list: &str) -> Result<Vec<String>> {
    let mut is_inside = false;
    let items = list.split(|character| {
        is_inside = (is_inside || character == '[') && character != ']';
        character == ',' && !is_inside
    });
    let mut hosts = vec![];
    for item in items.map(str::trim).filter(|item| !item.is_empty()) {
        let names = names(item, MOST_HOSTS - hosts.len());
        hosts.extend(names.map_err(|why| refused!("the hostlist '{item}' {why}"))?);
    }
    Ok(hosts)
}

fn names(item: &str, room: usize) -> Result<Vec<String>, String> {
    let wrong = || "is not like n[001-012,014]".to_owned();
    let too_many = || format!("has over {MOST_HOSTS} hosts; shorten its ranges");
    let (mut names, mut rest) = (vec![String::new()], item);
    while let Some((text, after)) = rest.split_once('[') {
        let (ranges, after) = after.split_once(']').ok_or_else(wrong)?;
        let mut numbers = vec![];
        for range in ranges.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let [low, high] = [first, last].map(|it| it.trim().parse::<usize>().ok());
            let (low, high) = low.zip(high).filter(|(low, high)| low <= high).ok_or_else(wrong)?;
            if (high - low).saturating_add(numbers.len() + 1).saturating_mul(names.len()) > room {
                return Err(too_many());
            }
            numbers.extend((low..=high).map(|it| format!("{it:00$}", first.trim().len())));
        }
        let longer = names.iter().cartesian_product(&numbers);
        (names, rest) =
            (longer.map(|(start, number)| format!("{start}{text}{number}")).collect(), after);
    }
    names.iter_mut().for_each(|name| *name += rest);
    match names[0].contains(']') {
        true => Err(wrong()),
        false => (names.len() <= room).then_some(names).ok_or_else(too_many),
    }
}

/// The names in order, with runs of final numbers as ranges.
pub fn compress(hosts: &[impl AsRef<str>]) -> String {
    let parts = hosts.iter().map(|host| {
        let host = host.as_ref();
        let (prefix, digits) =
            host.split_at(host.trim_end_matches(|it: char| it.is_ascii_digit()).len());
        digits.parse::<u64>().map_or((host, None, ""), |number| (prefix, Some(number), digits))
    });
    let parts = parts.sorted().dedup().collect_vec();
    let item = |alike: &[(&str, Option<u64>, &str)]| {
        let runs = alike.chunk_by(|a, b| {
            a.1.and_then(|it| it.checked_add(1))
                .is_some_and(|next| format!("{next:00$}", a.2.len()) == b.2)
        });
        let run = |run: &[(_, _, &str)]| match run {
            [first, .., last] => format!("{}-{}", first.2, last.2),
            _ => run[0].2.into(),
        };
        let ranges = runs.map(run).join(",");
        if alike.len() == 1 {
            format!("{}{ranges}", alike[0].0)
        } else {
            format!("{}[{ranges}]", alike[0].0)
        }
    };
    parts.chunk_by(|a, b| a.0 == b.0 && a.1.is_some()).map(item).join(",")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ranges_keep_their_zeros_and_multiply() {
        assert_eq!(
            expand("n[008-010,014], r[1-2]c[9-10]x,").unwrap().join(" "),
            "n008 n009 n010 n014 r1c9x r1c10x r2c9x r2c10x"
        );
        assert_eq!(
            compress(&["n10", "n9", "head", "n03", "n12", "n04", "gpu1"]),
            "gpu1,head,n[03-04,9-10,12]"
        );
        for wrong in
            ["n[1-", "n[2-1]", "n[]", "n1]", "n[a-c]", "n[1-9999999999]", "a[1-2000]b[1-2000]"]
        {
            assert!(expand(wrong).is_err(), "{wrong}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(300))]

        #[test]
        fn a_compressed_list_has_the_same_hosts(hosts in prop::collection::btree_set("[ab]{1,2}[019]{0,3}", 0..40)) {
            let again = expand(&compress(&Vec::from_iter(&hosts))).unwrap();
            prop_assert_eq!(again.into_iter().sorted().collect_vec(), Vec::from_iter(hosts));
        }
    }
}
