//! The diagnosis on simulated fat trees. `scripts/bench fat-tree` runs many more.

mod support;

use support::fat_tree::{Score, campaign};

#[track_caller]
fn assert_right(score: &Score) {
    let (log, &Score { faults, found, healthy_blamed, .. }) = (score.log.join("\n"), score);
    assert!(100 * found >= 99 * faults, "{found} of {faults} faults\n{log}");
    assert_eq!(healthy_blamed, 0, "{log}");
}

#[test]
fn faults_are_found_and_no_healthy_host_is_blamed() {
    for (hosts, designs) in [(16, 720), (64, 180), (256, 72)] {
        assert_right(&campaign(hosts, 0..designs));
    }
}

#[test]
fn a_thousand_hosts_take_few_rounds() {
    let score = campaign(1024, 0..36);
    assert_right(&score);
    let [sound, faulty] = score.rounds.map(|rounds| rounds.into_iter().max().unwrap());
    assert!(sound <= 60 && faulty <= 200, "{sound} and {faulty} rounds");
}

#[test]
fn four_thousand_hosts_are_diagnosed() {
    assert_right(&campaign(4096, 9..12));
}
