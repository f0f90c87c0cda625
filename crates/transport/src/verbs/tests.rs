//! The choices that soft-RoCE would forgive, on the attributes of real adapters.

use proptest::prelude::*;

use super::depths::{Depths, Limits};
use super::port::{Gid, Pkey, Port};
use crate::Error;
use crate::{Exposure, Gathering, Peer, Wiring};

/// From published `ibv_devinfo -v` listings of a ConnectX-3 (mlx4) and a Connect-IB (mlx5).
const MLX4: Limits = Limits {
    max_qp_wr: 16_351,
    max_sge: 32,
    max_cqe: 4_194_303,
    max_qp_rd_atom: 16,
    max_qp_init_rd_atom: 128,
    atomics: true,
};
const MLX5: Limits =
    Limits { max_qp_wr: 32_768, max_sge: 30, max_qp_init_rd_atom: 16, atomics: false, ..MLX4 };

fn port(device: &str, ethernet: bool, gids: &[(&str, bool)]) -> Port {
    let gid = |(&(address, roce_v2), index): (&(&str, bool), u8)| Gid {
        index,
        address: address.parse().unwrap(),
        roce_v2,
    };
    let gids = gids.iter().zip(0..).map(gid).collect();
    Port {
        device: device.into(),
        number: 1,
        active: true,
        ethernet,
        mtu: 4096,
        gids,
        pkeys: vec![Pkey::DEFAULT],
        limits: MLX5,
        ..Port::default()
    }
}

fn infiniband(gid: &str, lid: u16) -> Port {
    Port { lid, ..port("ib", false, &[(gid, false)]) }
}

/// A RoCE table lists each address as version 1 and as version 2, the link-local one first.
fn roce(addresses: &[&str]) -> Port {
    port(
        "roce",
        true,
        &addresses
            .iter()
            .flat_map(|&address| [(address, false), (address, true)])
            .collect::<Vec<_>>(),
    )
}

#[test]
fn infiniband_goes_by_lid_unless_it_needs_a_global_route() {
    let (own, peer) = (infiniband("fe80::1", 4), infiniband("fe80::2", 9));
    let path = own.path_to(&peer).unwrap();
    assert_eq!((path.lid, path.global), (9, None));
    let virtual_function = Port { needs_global_route: true, ..peer };
    assert!(own.path_to(&virtual_function).unwrap().global.is_some());
    assert!(own.path_to(&infiniband("fec0:0:0:2::2", 9)).is_err());
    assert!(own.path_to(&roce(&["fe80::2"])).is_err());
}

#[test]
fn roce_takes_version_2_of_a_family_that_both_have_on_the_nearest_subnet() {
    let own = roce(&["fe80::1", "::ffff:198.51.100.1", "::ffff:192.0.2.1", "2001:db8::1"]);
    let indices = |peer: &[&str]| {
        let ((ours, theirs), mirror) = (
            own.path_to(&roce(peer)).unwrap().global.unwrap(),
            roce(peer).path_to(&own).unwrap().global,
        );
        assert_eq!(mirror, Some((theirs, ours)));
        (ours.index, theirs.index)
    };
    assert_eq!(indices(&["fe80::2", "::ffff:192.0.2.2"]), (5, 3));
    assert_eq!(indices(&["fe80::2", "2001:db8::2"]), (7, 3));
    assert_eq!(indices(&["fe80::2"]), (1, 1));
}

#[test]
fn the_mtu_and_the_read_depths_are_what_both_ends_can_do() {
    let old = Port { mtu: 2048, limits: MLX4, ..infiniband("fe80::1", 1) };
    let generous =
        Port { limits: Limits { max_qp_rd_atom: 512, ..MLX5 }, ..infiniband("fe80::2", 2) };
    let [there, back] = [old.path_to(&generous), generous.path_to(&old)].map(Result::unwrap);
    assert_eq!((there.mtu, there.reads_out, there.reads_in), (2048, 128, 16));
    assert_eq!((back.mtu, back.reads_out, back.reads_in), (2048, 16, 128));
}

#[test]
fn both_ends_take_one_partition_and_prefer_being_full_members() {
    let with = |keys: &[u16]| {
        let pkeys = keys.iter().zip(0..).map(|(&key, index)| Pkey { index, key }).collect();
        Port { pkeys, ..infiniband("fe80::1", 1) }
    };
    let indices = |own: &[u16], theirs: &[u16]| {
        let paths = [with(own).path_to(&with(theirs)), with(theirs).path_to(&with(own))];
        paths.map(|path| path.ok().map(|it| it.pkey.index))
    };
    assert_eq!(indices(&[0xffff, 0x8001], &[0xffff, 0x8001]), [Some(0), Some(0)]);
    assert_eq!(indices(&[0x8002, 0x8001], &[0x8001, 0x8002]), [Some(1), Some(0)]);
    assert_eq!(indices(&[0xffff, 0x8001], &[0x7fff, 0x8003, 0x8001]), [Some(1), Some(2)]);
    assert_eq!(indices(&[0xffff], &[0x8001, 0x7fff]), [Some(0), Some(1)]);
    assert_eq!(indices(&[0x7fff], &[0x7fff]), [None, None]);
}

#[test]
fn queue_pairs_fill_a_bond_and_a_fast_port_but_leave_a_latency_alone() {
    let count = |bond_members, gbits, window| {
        let port = Port { bond_members, gbits, ..Port::default() };
        port.queue_pairs(&Wiring { window, ..Wiring::default() })
    };
    let counts = [count(1, 200.0, 8), count(1, 400.0, 8), count(1, 800.0, 8), count(2, 100.0, 8)];
    assert_eq!((counts, count(2, 400.0, 1)), ([1, 2, 4, 4], 1));
}

#[test]
fn small_messages_land_in_different_cache_lines() {
    let landing = |size| {
        let wiring = Wiring { size, window: 64, ..Wiring::default() };
        let depths = Depths::new(&wiring, &[Peer::from(1, 0)], &MLX5, 1).unwrap();
        (depths.receive_buffers, depths.receive_stride())
    };
    assert_eq!([8, 1000, 3000].map(landing), [(64, 64), (4, 1024), (1, 3008)]);
}

#[test]
fn the_best_port_is_active_routable_and_near() {
    let on = |name: &str, numa_node, port| Port {
        device: name.into(),
        numa_node: Some(numa_node),
        ..port
    };
    let ports = [
        on("down", 1, Port { active: false, ..infiniband("fe80::1", 0) }),
        on("unconfigured", 1, roce(&["fe80::1"])),
        on("far", 0, roce(&["::ffff:192.0.2.1"])),
        on("near", 1, roce(&["::ffff:192.0.2.2"])),
    ];
    assert_eq!(
        [0, 1].map(|node| &Port::best(&ports, Some(node)).unwrap().device[..]),
        ["far", "near"]
    );
    assert!(Port::best(&ports[..1], None).unwrap_err().to_string().contains("down (down:1)"));
}

#[test]
fn a_gather_list_beyond_the_limit_is_skipped_and_a_window_beyond_it_refused() {
    let depths = |window, records| {
        let wiring = Wiring {
            window,
            gathering: Some(Gathering { region: 1, records: Some(records) }),
            ..Wiring::default()
        };
        Depths::new(&wiring, &[Peer::to(1, 0)], &MLX5, 1)
    };
    assert_eq!(depths(64, 30).unwrap().gather, 30);
    assert!(matches!(depths(64, 31), Err(Error::Skipped(_))));
    assert!(matches!(depths(32_768, 1), Err(Error::Refused(_))));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(300))]

    #[test]
    fn no_queue_can_overflow(
        window in 1..2000usize, signal_every in 1..100_000usize, post_list in 1..300usize,
        peers in 1..1500usize, pairs in 1..9usize, sends: bool, one_sided: bool, immediate: bool,
    ) {
        let region = (!sends).then_some(1);
        let exposure = one_sided.then_some(Exposure { region, read_back: true, immediate, ..Exposure::default() });
        let settings = [("signal_every".into(), signal_every.into()), ("post_list".into(), post_list.into())].into();
        let wiring = Wiring { window, settings, exposure, ..Wiring::default() };
        let peer = Peer { rank: 1, thread: 0, sends, receives: !sends };
        let Ok(depths) = Depths::new(&wiring, &vec![peer; peers], &MLX4, pairs) else {
            let most_requests = peers * (4 * window + pairs * (signal_every.min(MLX4.max_qp_wr / 4) + 32));
            prop_assert!(most_requests > MLX4.max_cqe);
            return Ok(());
        };
        let queues = [depths.send_queue(peer), depths.receive_queue(peer)];
        // A queue that is full of unsignalled requests would never drain.
        prop_assert!(depths.signal_every < depths.message_entries(peer));
        prop_assert!(!one_sided || depths.signal_every == 1 || depths.signal_every * pairs <= window);
        // Credits come back when three quarters are used, so a list must not wait for more than the rest.
        prop_assert!(!(one_sided && immediate && !sends) || 4 * depths.post_list <= depths.credits(peer));
        prop_assert!(depths.credits(peer) < queues[1] && queues.iter().all(|&it| it <= MLX4.max_qp_wr));
        prop_assert!((peers * pairs * (queues[0] + queues[1])..=MLX4.max_cqe).contains(&depths.completions));
    }
}
