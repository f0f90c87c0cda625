//! The diagnosis on simulated fat trees. `scripts/bench fat-tree` runs many more.

mod support;

use rankbench::record::Direction;
use support::fat_tree::{Design, FatTree, Fault, Routing, Score, campaign, soak_campaign};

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

#[test]
fn lost_packets_do_not_hide_a_thin_uplink() {
    let design = Design {
        hosts: 16,
        leaf: 4,
        is_uneven: true,
        oversubscription: 2,
        routing: Routing::Adaptive,
        rails: 1,
        has_topology: true,
    };
    let is_found = |&seed: &u64| {
        let mut tree = FatTree::new(design, seed);
        let leaf = (0..4).max_by_key(|&it| tree.hosts_on(it).len()).unwrap();
        let (share, direction) = (0.6, Direction::Out);
        tree.faults.push((0, Fault::Thin { leaf, share, direction, lacks_cables: false }));
        tree.mishaps = 0.03;
        tree.diagnose().1.iter().map(|it| it.hosts.len()).eq([tree.hosts_on(leaf).len()])
    };
    let found = (0..400).filter(is_found).count();
    assert!(found >= 390, "{found} of 400");
}

#[test]
fn a_burn_in_blames_a_flaky_host_and_no_fabric_for_its_design() {
    // Where collisions cut flows to an eighth, a host at a tenth does not stand out.
    for (hosts, designs, least) in [(8, 108, 108), (16, 108, 108), (128, 18, 16)] {
        let [found, wrong, false_alarms] = soak_campaign(hosts, 0..designs);
        assert!(
            found >= least && wrong + false_alarms == 0,
            "{hosts} hosts: {found}, {wrong}, {false_alarms}"
        );
    }
}
