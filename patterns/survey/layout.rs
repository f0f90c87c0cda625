//! Where a survey's ports and their leaves come from.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rankbench::diagnosis::{Member, Site, Topology};
use rankbench::pattern::{Brief, World};
use rankbench::transport::Adapter;
use rankbench::units::some_of;
use rankbench::{Result, clap, refused};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct TopologyOption {
    /// Slurm's topology.conf, or the output of `scontrol show topology`; only rank 0 reads it
    /// [default: what srun exports]
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
}

pub struct Layout {
    file: Option<PathBuf>,
    /// The file may be a pipe, and is read once.
    topology: OnceCell<Result<Topology>>,
}

impl Layout {
    pub fn new(option: &TopologyOption) -> Self {
        Self { file: option.topology.clone(), topology: OnceCell::new() }
    }

    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    fn read(&self) -> Result<Option<&Topology>> {
        let Some(file) = &self.file else { return Ok(None) };
        let read = || {
            let bytes = std::fs::read(file)
                .map_err(|why| refused!("cannot be read: {why}; rank 0 must see it"))?;
            let text = String::from_utf8_lossy(&bytes);
            (!text.contains('\0'))
                .then_some(())
                .ok_or(refused!("is not UTF-8 text; save it as that"))?;
            Topology::parse(&text)
        };
        let topology = self.topology.get_or_init(read).as_ref();
        topology.map(Some).map_err(|why| why.clone().at(format!("the topology {}", file.display())))
    }

    pub fn check(&self, world: &World) -> Result<()> {
        if world.rank == 0 { self.read().map(drop) } else { Ok(()) }
    }

    /// All ranks call this, and rank 0 gets the site. Without `adapters`, each rank is a port.
    pub fn site(&self, brief: Brief, adapters: &[Adapter]) -> Result<Site> {
        let address = std::env::var("SLURM_TOPOLOGY_ADDR").ok();
        let (adapters, addresses): (Vec<_>, Vec<_>) =
            brief.control.gather(&(adapters.to_vec(), address)).into_iter().unzip();
        let member = |(rank, adapters): (&rankbench::record::Rank, _)| Member {
            host: rank.host.clone(),
            adapters,
        };
        let members = brief.ranks.iter().zip(adapters).map(member).collect_vec();
        let has_adapters = members.iter().any(|it| !it.adapters.is_empty());
        let mut site =
            if has_adapters { Site::of_adapters(&members) } else { Site::of_ranks(&members) };
        let hosts =
            members.iter().zip(&addresses).map(|(it, address)| (&it.host[..], address.as_deref()));
        let exported = Topology::of_addresses(hosts);
        let placed = || match self.read()?.or(exported.as_ref()) {
            Some(topology) => place(&mut site, topology),
            None => Ok(()),
        };
        brief.control.broadcast(0, placed).map(|()| site)
    }
}

fn place(site: &mut Site, topology: &Topology) -> Result<()> {
    site.ports.iter_mut().for_each(|port| port.leaf = topology.leaf(&port.host).map(String::from));
    let missing =
        some_of(site.ports.iter().filter(|it| it.leaf.is_none()).map(|it| &it.host).unique());
    if site.ports.iter().all(|port| port.leaf.is_none()) {
        return Err(refused!(
            "the topology has none of the job's hosts ({missing}); give the one of this cluster"
        ));
    }
    site.notes
        .extend((!missing.is_empty()).then(|| format!("The topology does not have {missing}")));
    Ok(())
}
