//! PSM2 as a transport: an endpoint for each thread, kept for the whole step.

use std::collections::BTreeSet;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::ffi;
use super::library::Psm2Thread;
use crate::arena::Arena;
use crate::options::Params;
use crate::tagged::{Tagged, TaggedEndpoint};
use crate::{
    Applies, Capability, Connected, Control, Kind, Peer, Result, Transport, TransportOption,
    Wiring, refused,
};

pub(crate) type Psm2Endpoint = TaggedEndpoint<Psm2Thread>;

pub(crate) const KIND: Kind = Kind {
    name: "psm2",
    capabilities: &[Capability::Messaging, Capability::Matching],
    options: &[MQ_STATS],
    // The interface takes 32 bits, but the library computes with signed ones.
    largest_message: i32::MAX as u64,
    calls_mpi: false,
    prepare,
    abandon: remove_segments,
    start: |job, _| Ok(Box::new(Psm2::start(job)?)),
};

const MQ_STATS: TransportOption = TransportOption {
    name: "mq_stats",
    value_name: "",
    help: "Add the library's matched-queue counters to the table and the record",
    parse: |_| Ok(vec![true.into()]),
    applies: Applies::Always,
    is_param: false,
};

/// Allows a process several endpoints, and turns off the sharing of contexts between ranks.
const MULTI_EP: &str = "PSM2_MULTI_EP";

/// The ids of this rank's endpoints and of their peers.
static ENDPOINT_IDS: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

fn uses_adapter() -> bool {
    std::env::var("PSM2_DEVICES").map_or(true, |list| list.to_lowercase().contains("hfi"))
}

/// The library reads its variables once, and MPI may be the first to start it.
///
/// # Safety
/// The process has one thread.
unsafe fn prepare() {
    // SAFETY: the caller's promise.
    unsafe {
        // An MPI that uses PSM2 would take the only endpoint.
        std::env::set_var(MULTI_EP, "1");
        // Without an adapter, the newer address format gives all of a process's endpoints one id.
        if !uses_adapter() && std::env::var_os("PSM2_ADDR_FMT").is_none() {
            std::env::set_var("PSM2_ADDR_FMT", "1");
        }
    }
}

/// The library removes its shared memory only when an endpoint closes. A peer on this host may
/// have been killed outright, so its segments go too.
fn remove_segments() {
    let user = nix::unistd::getuid();
    for id in ENDPOINT_IDS.try_lock().iter().flat_map(|ids| ids.iter()) {
        let _absent_if_closed = std::fs::remove_file(format!("/dev/shm/psm2_shm.{user}{id:016x}0"));
    }
}

struct Psm2 {
    api: &'static ffi::Psm2,
    arena: Arena,
    /// Endpoints can connect only if they were opened with the same key.
    job_key: [u8; 16],
    epoch: u64,
    threads: Vec<Psm2Thread>,
}

impl Psm2 {
    fn start(job: &Control) -> Result<Self> {
        let api = job.agree_here(Self::start_library())?;
        let job_key = job.broadcast(0, || {
            let mut key = [0; 16];
            // SAFETY: a key has 16 bytes.
            unsafe { (api.uuid_generate)(key.as_mut_ptr()) };
            key
        });
        Ok(Self { api, arena: Arena::default(), job_key, epoch: 0, threads: vec![] })
    }

    fn start_library() -> Result<&'static ffi::Psm2> {
        static STARTED: AtomicBool = AtomicBool::new(false);
        let (api, mut major, mut minor, mut adapters) = (ffi::load()?, 2, 1, 0);
        // The library cannot start again once it has ended, and a later step may need it.
        let uses = if STARTED.swap(true, SeqCst) { 1 } else { 2 };
        // SAFETY: the pointers are to live locals, and a null endpoint means all of them.
        let started = unsafe {
            (api.error_register_handler)(null_mut(), ffi::NO_HANDLER);
            (0..uses)
                .try_for_each(|_| api.check("start", (api.init)(&raw mut major, &raw mut minor)))
                .and_then(|()| {
                    api.check("count adapters", (api.ep_num_devunits)(&raw mut adapters))
                })
        };

        let started = match started {
            Ok(()) if adapters == 0 && uses_adapter() => Err(refused!("PSM2 finds no adapter")),
            started => started,
        };
        started.map_err(|why| {
            refused!(
                "{why}. It needs an Omni-Path adapter and the hfi1 driver (/dev/hfi1_0); without \
                 them, leave psm2 out of --transport or try it in scripts/lab"
            )
        })?;
        Ok(api)
    }

    fn open_endpoint(&self) -> Result<Psm2Thread> {
        let mut key = self.job_key;
        // Without an adapter, the key's first bytes are all that can tell our ids apart.
        key[0] ^= if uses_adapter() { 0 } else { self.threads.len() as u8 };
        let (api, mut options) = (self.api, ffi::OpenOptions::default());
        let (mut endpoint, mut queue, mut id) = (null_mut(), null_mut(), 0);
        // SAFETY: the pointers are to live locals, and `options` is larger than the C struct.
        let opened = unsafe {
            (api.ep_open_opts_get_defaults)(&raw mut options);
            // The library would otherwise pin this thread to a CPU of its own choice.
            options.affinity = ffi::AFFINITY_SKIP;
            let code =
                (api.ep_open)(key.as_ptr(), &raw const options, &raw mut endpoint, &raw mut id);
            api.check("open an endpoint", code).and_then(|()| {
                api.check("make a queue", (api.mq_init)(endpoint, !0, null(), 0, &raw mut queue))
            })
        };
        opened.map_err(|why| match std::env::var_os(MULTI_EP) {
            Some(_) => refused!(
                "{why}. The port is down, or the adapter is out of contexts: while PSM2 is \
                 measured, ranks cannot share one, so each thread takes its own, and each rank \
                 another if MPI uses PSM2. Start fewer ranks or threads on the host, or raise the \
                 hfi1 module's num_user_contexts"
            ),
            None => refused!(
                "{why}. This rank could not read the plan before MPI started, and so has only \
                 one endpoint; put the plan on every host, or set {MULTI_EP}=1 for the job"
            ),
        })?;
        if self.threads.iter().any(|thread| thread.id == id) {
            return Err(refused!(
                "PSM2 gives two threads one address; unset PSM2_ADDR_FMT, or use processes"
            ));
        }
        let (rank, epoch, members, with_counts, addresses) = Default::default();
        Ok(Psm2Thread { api, endpoint, queue, id, rank, epoch, members, with_counts, addresses })
    }

    /// Connects every thread's endpoint to its peers, given each peer rank's endpoint ids.
    ///
    /// A connection completes only while the other endpoint is polled. So each endpoint gets a
    /// thread, which goes on polling until every rank is done.
    fn connect_threads(
        &mut self,
        control: &Control,
        wiring: &Wiring,
        ids: &[Vec<u64>],
    ) -> Result<()> {
        let ranks = wiring.peer_ranks();
        let id = |rank, thread: usize| ids[ranks.binary_search(&rank).expect("a peer")][thread];
        let (connecting, all_done) =
            (AtomicUsize::new(wiring.threads.len()), AtomicBool::new(false));
        let work = |thread: &mut Psm2Thread, peers: &[Peer]| {
            let end = |peer: &Peer| (wiring.job_rank(peer.rank), peer.thread);
            let new = peers.iter().filter(|peer| !thread.addresses.contains_key(&end(peer)));
            let (new, ids): (Vec<_>, Vec<_>) =
                new.map(|peer| (end(peer), id(peer.rank, peer.thread))).unzip();
            let connected = connect(thread, &ids);
            connecting.fetch_sub(1, SeqCst);
            while !all_done.load(SeqCst) {
                thread.progress();
                std::thread::yield_now();
            }
            connected.map(|addresses| thread.addresses.extend(new.into_iter().zip(addresses)))
        };
        std::thread::scope(|scope| {
            let threads = self.threads.iter_mut().zip(&wiring.threads);
            let helpers: Vec<_> =
                threads.map(|(thread, peers)| scope.spawn(|| work(thread, peers))).collect();
            while connecting.load(SeqCst) > 0 {
                std::thread::yield_now();
            }
            control.barrier(std::thread::yield_now);
            all_done.store(true, SeqCst);
            helpers.into_iter().try_for_each(|helper| helper.join().expect("a panic ends the job"))
        })
    }
}

fn connect(thread: &Psm2Thread, ids: &[u64]) -> Result<Vec<ffi::Handle>> {
    const TIMEOUT_NANOS: i64 = 30_000_000_000;
    let (mut codes, mut addresses) = (vec![ffi::OK; ids.len()], vec![null_mut(); ids.len()]);
    if !ids.is_empty() {
        let (count, codes, addresses) =
            (ids.len() as i32, codes.as_mut_ptr(), addresses.as_mut_ptr());
        // SAFETY: the three arrays have `count` entries, and a null mask selects them all.
        let code = unsafe {
            (thread.api.ep_connect)(
                thread.endpoint,
                count,
                ids.as_ptr(),
                null(),
                codes,
                addresses,
                TIMEOUT_NANOS,
            )
        };
        thread
            .api
            .check("connect to its peers (between hosts, PSM2_DEVICES must include hfi)", code)?;
    }
    Ok(addresses)
}

impl Transport for Psm2 {
    fn connect(&mut self, group: &Control, wiring: &Wiring) -> Result<Connected> {
        let opened = (self.threads.len()..wiring.threads.len())
            .try_for_each(|_| self.open_endpoint().map(|thread| self.threads.push(thread)));
        let ledgers = group.agree_here(opened.and_then(|()| self.arena.ledgers(wiring)))?;
        let is_new = |(thread, peer): (usize, Peer)| {
            !self.threads[thread].addresses.contains_key(&(wiring.job_rank(peer.rank), peer.thread))
        };
        let mut agreed = [wiring.links().any(is_new).into(), self.epoch];
        group.max(&mut agreed);
        self.epoch = agreed[1];
        if agreed[0] > 0 {
            let own_ids: Vec<_> = self.threads.iter().map(|thread| thread.id).collect();
            let ids = group.relay(&wiring.peer_ranks(), |_| own_ids.clone());
            let all_ids = ids.iter().flatten().chain(&own_ids);
            ENDPOINT_IDS.lock().expect("a panic ends the job").extend(all_ids);
            group.agree_here(self.connect_threads(group, wiring, &ids))?;
        }
        let endpoints = Psm2Endpoint::all(wiring, ledgers, |thread| Psm2Thread {
            rank: wiring.rank,
            epoch: self.epoch,
            members: wiring.members.clone(),
            with_counts: wiring.settings.contains_key(MQ_STATS.name),
            ..self.threads[thread].clone()
        });
        Ok(Connected::new(endpoints, Params::new()))
    }

    fn leave_group(&mut self, has_failed: bool) {
        self.epoch += u64::from(has_failed);
    }
}

impl Drop for Psm2 {
    fn drop(&mut self) {
        // SAFETY: the visits that used the endpoints are over, and this balances one start.
        unsafe {
            for thread in &self.threads {
                (self.api.mq_finalize)(thread.queue);
                (self.api.ep_close)(thread.endpoint, ffi::CLOSE_FORCE, -1);
            }
            (self.api.finalize)();
        }
    }
}
