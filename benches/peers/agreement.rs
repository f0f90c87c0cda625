//! Our figures beside those in a peer's table.

use itertools::Itertools;
use rankbench::record::Outcome;
use rankbench::stats::median;

/// The first row of numbers that starts with this size.
pub fn row(table: &str, size: u64) -> Option<Vec<f64>> {
    let numbers =
        |line: &str| line.split_whitespace().map_while(|it| it.parse().ok()).collect_vec();
    table.lines().map(numbers).find(|row| row.first() == Some(&(size as f64)))
}

/// For each size, the median ratio of speeds, and how much each tool varies between launches.
pub fn agreement(
    name: &str,
    launches: &[(&[Outcome], &str)],
    ours: impl Fn(&Outcome) -> Option<f64>,
    theirs: impl Fn(&str, u64) -> Option<f64>,
) {
    let spread = |times: &[f64]| {
        let middle = median(times).unwrap();
        median(&times.iter().map(|time| (time / middle - 1.0).abs()).collect_vec()).unwrap()
    };
    let (mut ratios, mut spreads) = (vec![], [vec![], vec![]]);
    for (index, size) in launches[0].0.iter().map(|outcome| outcome.size).enumerate() {
        let pair =
            |&(results, table): &(&[Outcome], _)| ours(&results[index]).zip(theirs(table, size));
        let (ours, peer): (Vec<_>, Vec<_>) = launches.iter().filter_map(pair).unzip();
        let Some(ratio) =
            median(&ours.iter().zip(&peer).map(|(ours, peer)| peer / ours).collect_vec())
        else {
            continue;
        };
        ratios.push((size, ratio));
        spreads.iter_mut().zip([ours, peer]).for_each(|(all, times)| all.push(spread(&times)));
    }
    let middle = median(&ratios.iter().map(|it| it.1).collect_vec()).unwrap();
    let [ours, peer] = spreads.map(|all| 100.0 * median(&all).unwrap());
    let apart = ratios
        .iter()
        .filter(|(_, ratio)| (ratio - 1.0).abs() > 0.05)
        .map(|(size, ratio)| format!("{size} B {ratio:.2}"));
    println!(
        "{name}: speed {middle:.2} at the median size; launches vary by {ours:.1}% here, {peer:.1}% there"
    );
    println!("  over 5% apart, of {} sizes: {}", ratios.len(), apart.collect_vec().join(", "));
}
