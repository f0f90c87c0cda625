//! The options of verbs.

use serde_json::Value;

use crate::kind::counts;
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
        name: "post_list",
        help: "Requests per post, up to the window [default: 16]",
        ..TransportOption::SIGNAL_EVERY
    },
    TransportOption::SIGNAL_EVERY,
];

fn sizes(text: &str, is_valid: fn(u64) -> bool, fix: &str) -> Result<Vec<Value>, String> {
    let Sizes(sizes) = text.parse()?;
    sizes.into_iter().map(|size| is_valid(size).then(|| size.into()).ok_or(fix.into())).collect()
}
