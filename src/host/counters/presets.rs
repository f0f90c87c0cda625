//! The presets: host-wide traffic, from the uncore units of known CPUs.
//!
//! Intel's encodings and models are those of github.com/intel/perfmon (`mapfile.csv` and
//! `*/events/*_uncore*.json`). AMD's are those of Linux's
//! `tools/perf/pmu-events/arch/x86/amdzen{4,5}/memory-controller.json`.

use std::path::Path;

use super::units::{self, Event, Part};
use crate::host::sysfs;

/// Each preset with the names of its two readings.
pub const PRESETS: [(&str, [&str; 2]); 3] = [
    ("memory", ["memory-read", "memory-write"]),
    ("ddio", ["ddio-hits", "ddio-misses"]),
    ("pcie", ["pcie-read", "pcie-write"]),
];

#[derive(Clone, Copy)]
enum Cpu {
    Haswell,
    Skylake,
    IceLake,
    SapphireRapids,
    GraniteRapids,
    Zen,
}

impl Cpu {
    /// Later generations that count alike go by the earlier one's name.
    fn recognise(vendor: &str, family: u32, model: u32) -> Option<Self> {
        Some(match (vendor, family, model) {
            ("GenuineIntel", 6, 0x3f | 0x4f) => Self::Haswell,
            ("GenuineIntel", 6, 0x55) => Self::Skylake,
            ("GenuineIntel", 6, 0x6a | 0x6c) => Self::IceLake,
            ("GenuineIntel", 6, 0x8f | 0xcf) => Self::SapphireRapids,
            ("GenuineIntel", 6, 0xad..=0xaf) => Self::GraniteRapids,
            // Zen 3 shares a family with Zen 4, but has no such unit and is told so.
            ("AuthenticAMD", 25 | 26, _) => Self::Zen,
            _ => return None,
        })
    }

    /// UNC_M_CAS_COUNT.RD and .WR (by sub-channel from Granite Rapids on), and umc_cas_cmd.
    fn memory(self) -> Recipe {
        let (unit, events): (_, &[_]) = match self {
            Self::Haswell | Self::Skylake => {
                ("uncore_imc", &[["event=0x04,umask=0x03", "event=0x04,umask=0x0c"]])
            }
            Self::IceLake => ("uncore_imc", &[["event=0x04,umask=0x0f", "event=0x04,umask=0x30"]]),
            Self::SapphireRapids => ("uncore_imc", &SUB_CHANNELS[..1]),
            Self::GraniteRapids => ("uncore_imc", &SUB_CHANNELS),
            Self::Zen => ("amd_umc", &[["event=0x0a,rdwrmask=1", "event=0x0a,rdwrmask=2"]]),
        };
        Recipe { unit, events, bytes: Some(64.0) }
    }

    /// UNC_CHA_TOR_INSERTS.IO_HIT and .IO_MISS. Skylake's need a filter that the tables omit.
    fn ddio(self) -> Option<Recipe> {
        let events = &[["event=0x35,umask=0xc001fd04", "event=0x35,umask=0xc001fe04"]];
        matches!(self, Self::IceLake | Self::SapphireRapids | Self::GraniteRapids)
            .then_some(Recipe { unit: "uncore_cha", events, bytes: None })
    }

    /// UNC_IIO_DATA_REQ_OF_CPU.MEM_READ and .MEM_WRITE over all parts of a port, as Linux's
    /// `tools/perf/arch/x86/util/iostat.c` combines them.
    fn pcie(self) -> Option<Recipe> {
        let events = match self {
            Self::Haswell | Self::Zen => return None,
            Self::Skylake => &[[
                "event=0x83,umask=0x04,ch_mask=0x0f,fc_mask=7",
                "event=0x83,umask=0x01,ch_mask=0x0f,fc_mask=7",
            ]],
            Self::IceLake | Self::SapphireRapids | Self::GraniteRapids => &[[
                "event=0x83,umask=0x04,ch_mask=0xff,fc_mask=7",
                "event=0x83,umask=0x01,ch_mask=0xff,fc_mask=7",
            ]],
        };
        Some(Recipe { unit: "uncore_iio", events, bytes: Some(4.0) })
    }
}

static SUB_CHANNELS: [[&str; 2]; 2] = [
    ["event=0x05,umask=0xcf", "event=0x05,umask=0xf0"],
    ["event=0x06,umask=0xcf", "event=0x06,umask=0xf0"],
];

struct Recipe {
    unit: &'static str,
    /// Pairs of events, for the preset's two readings; the pairs add up.
    events: &'static [[&'static str; 2]],
    /// The bytes in one count, where counts are traffic.
    bytes: Option<f64>,
}

fn recipe(root: &Path, preset: &str) -> Result<Recipe, String> {
    let cpuinfo = sysfs::text(root.join("proc/cpuinfo")).unwrap_or_default();
    let number = |name| sysfs::field(&cpuinfo, name).and_then(|n| n.parse().ok()).unwrap_or(0);
    let vendor = sysfs::field(&cpuinfo, "vendor_id").unwrap_or("unknown vendor");
    let (family, model) = (number("cpu family"), number("model"));
    let recipe = Cpu::recognise(vendor, family, model).and_then(|cpu| match preset {
        "memory" => Some(cpu.memory()),
        "ddio" => cpu.ddio(),
        _ => cpu.pcie(),
    });
    recipe.ok_or_else(|| {
        format!(
            "no {preset} events are known for this CPU ({vendor}, family {family}, model {model})"
        )
    })
}

/// The event behind a preset's first or second reading.
pub fn encode(root: &Path, preset: &str, reading: usize) -> Result<Event, String> {
    let Recipe { unit, events, bytes } = recipe(root, preset)?;
    let mut parts = Vec::new();
    for pair in events {
        let scaled = |part| Part { scale: bytes.unwrap_or(1.0), ..part };
        parts.extend(units::encode(root, unit, pair[reading])?.parts.into_iter().map(scaled));
    }
    Ok(Event { parts, unit: bytes.map(|_| "B".into()) })
}
