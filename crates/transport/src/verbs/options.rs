//! The options of verbs.

use clap::ValueEnum;
use itertools::Itertools;
use serde_json::Value;

use super::port::Pkey;
use crate::kind::{choices, counts};
use crate::options::{self, Sizes};
use crate::{Applies, TransportOption};

const DEVICE: TransportOption = TransportOption {
    name: "device",
    value_name: "NAME[:PORT],...",
    help: "Ports, dealt in turn to a host's ranks and threads [default: the nearest active one]",
    parse: |text| Ok(vec![options::items(text)?.into()]),
    applies: Applies::Always,
    is_param: false,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Switch {
    On,
    Off,
}

const QUEUE_PAIRS: TransportOption = TransportOption {
    name: "queue_pairs",
    value_name: "COUNTS",
    help: "Queue pairs per link, which take its messages in turn [default: 1; more on a bond, and \
           from 400 Gbit/s on]",
    parse: counts::<1, 256>,
    applies: Applies::Always,
    is_param: true,
};

pub(super) const OPTIONS: &[TransportOption] = &[
    DEVICE,
    TransportOption {
        name: "gid_index",
        value_name: "COUNTS",
        help: "The GID to use [default: a routable RoCE v2 one of a family that both ends have]",
        parse: counts::<0, 255>,
        ..DEVICE
    },
    TransportOption {
        name: "pkey",
        value_name: "KEYS",
        help: "The partition, as in 0x8001 [default: one of which both ends are full members]",
        parse: pkeys,
        ..QUEUE_PAIRS
    },
    QUEUE_PAIRS,
    TransportOption {
        name: "mtu",
        value_name: "256..4096",
        help: "The path MTU, a power of two [default: the smaller of the two ends']",
        parse: |text| {
            let is_mtu = |mtu: u64| mtu.is_power_of_two() && (256..=4096).contains(&mtu);
            sizes(text, is_mtu, "give 256, 512, 1024, 2048 or 4096")
        },
        ..DEVICE
    },
    TransportOption {
        name: "inline",
        value_name: "SIZES",
        help: "The largest message to put in the request itself [default: 236 bytes, or the \
               device's limit if that is lower]",
        parse: |text| sizes(text, |size| size <= 1 << 16, "give 0 B to 64 KiB"),
        ..DEVICE
    },
    TransportOption {
        name: "service_level",
        value_name: "COUNTS",
        help: "The virtual lane or priority, 0 to 15 [default: 0]",
        parse: counts::<0, 15>,
        ..DEVICE
    },
    TransportOption {
        name: "traffic_class",
        value_name: "COUNTS",
        help: "The DSCP and ECN byte, 0 to 255; on InfiniBand it adds a global route",
        parse: counts::<0, 255>,
        ..DEVICE
    },
    TransportOption {
        name: "load_service_level",
        help: "Another service level for --load, to test how well the two are kept apart",
        parse: counts::<0, 15>,
        applies: Applies::ToLoad,
        ..QUEUE_PAIRS
    },
    TransportOption {
        name: "load_traffic_class",
        help: "Another traffic class for --load, for RoCE switches that go by DSCP",
        parse: counts::<0, 255>,
        applies: Applies::ToLoad,
        ..QUEUE_PAIRS
    },
    TransportOption {
        name: "relaxed_ordering",
        value_name: "on,off",
        help: "Whether the adapter's PCIe writes may pass each other [default: on, except where \
               that is known to hurt]",
        parse: choices::<Switch>,
        ..QUEUE_PAIRS
    },
    TransportOption {
        name: "qp_timeout",
        help: "Wait 4.096 µs × 2^N for an acknowledgement; 0 is for ever [default: 16]",
        parse: counts::<0, 31>,
        ..QUEUE_PAIRS
    },
    TransportOption {
        name: "retry_count",
        help: "How often a packet is sent again before the link has failed, 0 to 7 [default: 7]",
        parse: counts::<0, 7>,
        ..QUEUE_PAIRS
    },
    TransportOption {
        name: "outstanding_reads",
        help: "Reads and atomics on the wire per queue pair [default: the most that both ends can]",
        parse: counts::<1, 255>,
        applies: Applies::ToOperations,
        ..QUEUE_PAIRS
    },
    TransportOption {
        name: "post_list",
        help: "Requests per post, up to a queue pair's part of the window [default: 16]",
        ..TransportOption::SIGNAL_EVERY
    },
    TransportOption::SIGNAL_EVERY,
];

fn sizes(text: &str, is_valid: fn(u64) -> bool, fix: &str) -> Result<Vec<Value>, String> {
    let Sizes(sizes) = text.parse()?;
    sizes.into_iter().map(|size| is_valid(size).then(|| size.into()).ok_or(fix.into())).collect()
}

/// A partition is named by its full member's key.
fn pkeys(text: &str) -> Result<Vec<Value>, String> {
    let pkey = |item: &str| {
        let key = item.strip_prefix("0x").map_or(item.parse(), |hex| u16::from_str_radix(hex, 16));
        let pkey = key.ok().map(|key| Pkey { index: 0, key: key | Pkey::FULL_MEMBER });
        let pkey = pkey.filter(|it| it.partition() != 0).ok_or("give keys from 0x0001 to 0xffff");
        pkey.map(|it| it.to_string())
    };
    let keys: Vec<_> = options::items(&text.to_lowercase())?.into_iter().map(pkey).try_collect()?;
    Ok(keys.into_iter().unique().map(Value::from).collect())
}
