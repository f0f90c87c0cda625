use super::rdma::Obstacle;
use super::*;
use crate::host::sysfs::fixture;

/// A healthy host with one RoCE adapter, except for `changes`.
fn host(name: &str, changes: &[(&str, &'static str)]) -> Facts {
    let healthy = [
        ("proc/self/status", "Cpus_allowed_list:\t0\nCapEff:\t0000000000000000"),
        ("proc/self/limits", "Max locked memory         unlimited    unlimited    bytes"),
        ("proc/sys/kernel/perf_event_paranoid", "0"),
        ("sys/devices/system/cpu/online", "0-3"),
        ("sys/devices/system/cpu/cpu2/cpufreq/scaling_governor", "performance"),
        ("sys/devices/system/clocksource/clocksource0/current_clocksource", "tsc"),
        ("sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", "64"),
        ("sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", "64"),
        ("sys/class/net/eth2/mtu", "9000"),
        ("sys/class/infiniband_verbs/uverbs0/ibdev", "mlx5_0"),
        ("dev/infiniband/uverbs0", ""),
        ("PORT/../../device/numa_node", "1"),
        ("PORT/state", "4: ACTIVE"),
        ("PORT/phys_state", "5: LinkUp"),
        ("PORT/link_layer", "Ethernet"),
        ("PORT/rate", "100 Gb/sec (4X EDR)"),
        ("PORT/gids/0", "0000:0000:0000:0000:0000:ffff:c000:0201"),
        ("PORT/gids/1", "0000:0000:0000:0000:0000:0000:0000:0000"),
        ("PORT/gid_attrs/types/0", "RoCE v2"),
        ("PORT/gid_attrs/ndevs/0", "eth2"),
    ];
    let place = |&(path, content): &(&str, &'static str)| {
        (path.replace("PORT", "sys/class/infiniband/mlx5_0/ports/1"), content)
    };
    let root = fixture(healthy.iter().chain(changes).map(place));
    Facts { host: name.into(), ..Facts::under(root.path(), "MPICH Version:\t4.0.2\nMore") }
}

fn shows(facts: &[Facts], fails: bool, phrases: &[&str]) {
    let diagnosis = report(facts);
    let text = diagnosis.to_string();
    assert_eq!(diagnosis.has_failures(), fails, "{text}");
    assert!(text.lines().all(|line| line.chars().count() <= COLUMNS), "{text}");
    for phrase in phrases {
        assert!(text.contains(phrase), "no '{phrase}' in\n{text}");
    }
}

#[test]
fn hosts_fold_despite_their_addresses_and_free_pages() {
    let changes = [
        ("PORT/gids/0", "0000:0000:0000:0000:0000:ffff:c000:0202"),
        ("sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages", "3"),
    ];
    let phrases = [
        "a, b (2 hosts, 2 ranks)",
        "MPICH Version: 4.0.2\n",
        "NUMA node 1",
        "on a: [0] 192.0.2.1\n",
        "\n\n0 failures, 0 warnings",
    ];
    shows(&[host("a", &[]), host("b", &changes)], false, &phrases);
}

#[test]
fn the_odd_host_is_marked_and_named() {
    let slow = host("a", &[("PORT/rate", "25 Gb/sec (1X EDR)")]);
    let phrases = ["* mlx5_0:1 ", "\n  clock source", "a: the fastest port runs at 25 Gb/sec"];
    shows(&[slow, host("b", &[]), host("c", &[])], false, &phrases);
}

#[test]
fn each_fault_comes_with_its_fix() {
    let limit = ("proc/self/limits", "Max locked memory  65536  65536  bytes");
    let root = ("proc/self/status", "Cpus_allowed_list: 0\nCapEff: 000001ffffffffff");
    let clock = "sys/devices/system/clocksource/clocksource0/current_clocksource";
    let cases: [(&[_], _, _); 10] = [
        (&[limit], true, "memlock unlimited"),
        (&[limit, root], false, "locked memory        unlimited"),
        (&[limit, root, ("proc/self/uid_map", "0 1000 1")], true, "only 64 KiB"),
        (&[("PORT/state", "1: DOWN")], true, "ip link set eth2 up"),
        (&[("PORT/state", "2: INIT"), ("PORT/link_layer", "InfiniBand")], true, "opensm"),
        (&[("PORT/gids/0", "fe80::1")], false, "ip address add"),
        (&[("sys/class/infiniband_verbs/uverbs0/ibdev", "other")], true, "modprobe ib_uverbs"),
        (&[("dev/hfi1_0", "")], true, "libpsm2-2"),
        (&[(clock, "hpet")], false, "echo tsc"),
        (
            &[("sys/devices/system/cpu/cpu3/cpufreq/scaling_governor", "powersave")],
            false,
            "cpupower",
        ),
    ];
    for (changes, fails, fix) in cases {
        shows(&[host("a", changes)], fails, &[fix]);
    }
}

#[test]
fn a_slow_pcie_link_is_seen_like_a_narrow_one() {
    let with = |speed, lanes| {
        let link = [
            ("PORT/../../device/current_link_speed", speed),
            ("PORT/../../device/max_link_speed", "32.0 GT/s PCIe"),
            ("PORT/../../device/current_link_width", lanes),
            ("PORT/../../device/max_link_width", "16"),
        ];
        [host("a", &link)]
    };
    shows(&with("32.0 GT/s PCIe", "16"), false, &["PCIe x16, 32 GT/s", " 0 warnings"]);
    shows(&with("2.5 GT/s", "16"), false, &["runs at 2.5 of its 32 GT/s", " 1 warning"]);
    shows(&with("Unknown", "8"), false, &["8 of its 16 PCIe lanes", " 1 warning"]);
}

#[test]
fn one_ranks_limit_and_shared_cpus_are_seen() {
    let limited = Facts { lockable_bytes: Some(8 << 20), ..host("a", &[]) };
    shows(&[host("a", &[]), limited], true, &["8 MiB, unlimited", "outnumber"]);
}

#[test]
fn no_rdma_fails_only_beside_hosts_that_have_it() {
    let bare = Facts { devices: Vec::new(), lockable_bytes: Some(65536), ..host("a", &[]) };
    shows(std::slice::from_ref(&bare), false, &["RDMA devices         none"]);
    shows(&[bare, host("b", &[])], true, &["a: there is no RDMA device"]);
}

#[test]
fn a_spare_adapter_is_no_failure() {
    let mut facts = host("a", &[]);
    let mut spare = host("a", &[("PORT/state", "1: DOWN")]).devices.remove(0);
    (spare.name, spare.obstacle) = ("irdma0".into(), Some(Obstacle::NoProvider));
    facts.devices.push(spare);
    shows(&[facts], false, &["irdma0:1 is DOWN", "ibverbs-providers"]);
}

#[test]
fn ten_thousand_unlike_hosts_give_a_short_report() {
    let healthy = host("", &[]);
    let unlike = |n| Facts {
        host: format!("node{n}.{}.example", "long".repeat(30)),
        kernel: Some(format!("6.1.{n}")),
        ..healthy.clone()
    };
    let facts: Vec<_> = (0..10_000).map(unlike).collect();
    shows(&facts, false, &["9984 more kinds"]);
    assert!(report(&facts).to_string().lines().count() < 500);
}

#[test]
fn this_machines_facts_survive_the_trip_to_rank_0() {
    for facts in [Facts::gather("here", "Some MPI"), host("a", &[])] {
        assert!(!facts.allowed_cpus.is_empty());
        let sent = postcard::to_vec(&facts).unwrap();
        assert_eq!(postcard::from_bytes::<Facts>(&sent).unwrap(), facts);
    }
}
