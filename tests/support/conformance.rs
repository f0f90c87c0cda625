//! Holds a transport to the contracts of its capabilities: `mpirun -np 2 conformance NAME
//! [SETTING=COUNT...]`, or `conformance simulated`. Rank 0 prints each case that has passed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rankbench::record::Params;
use rankbench::transport::content::{self, Sequenced};
use rankbench::transport::simulation::{self, Model, Passage};
use rankbench::transport::*;

const WINDOW: usize = 4;
const SIZE: usize = 70_000;
const LENS: [usize; 5] = [0, 1, 8, 3000, SIZE];
const REGION: usize = 4096;
const MANY: u64 = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Case {
    Order,
    SendFreesItsBuffer,
    Signals,
    DirectionsAreReapedApart,
    BeyondWindow,
    BeyondSize,
    AgainstDirection,
    Stray,
    Silence,
    Unsized(Strategy),
    WriteAndRead,
    BeyondRegion,
    Immediates,
    Atomics,
    Records,
    Sum,
    Lacking,
}

/// Each with what it needs. `Order` comes again to show that failures leave nothing behind.
const CASES: [(Case, Capability); 20] = [
    (Case::Order, Capability::Messaging),
    (Case::SendFreesItsBuffer, Capability::Messaging),
    (Case::Signals, Capability::Messaging),
    (Case::DirectionsAreReapedApart, Capability::Messaging),
    (Case::BeyondWindow, Capability::Messaging),
    (Case::BeyondSize, Capability::Messaging),
    (Case::AgainstDirection, Capability::Messaging),
    (Case::Stray, Capability::Messaging),
    (Case::Silence, Capability::Messaging),
    (Case::Order, Capability::Messaging),
    (Case::Unsized(Strategy::Bounded), Capability::Messaging),
    (Case::Unsized(Strategy::Mprobe), Capability::Matching),
    (Case::Unsized(Strategy::Locked), Capability::Matching),
    (Case::WriteAndRead, Capability::RemoteMemory),
    (Case::BeyondRegion, Capability::RemoteMemory),
    (Case::Immediates, Capability::Immediates),
    (Case::Atomics, Capability::Atomics),
    (Case::Records, Capability::Gather),
    (Case::Sum, Capability::Collectives),
    (Case::Lacking, Capability::Messaging),
];

impl Case {
    fn wiring(self, rank: usize) -> Wiring {
        let threads = vec![vec![Peer::with(1 - rank, 0)]];
        let plain =
            Wiring { threads, rank, size: SIZE, window: WINDOW, rotate: true, ..Wiring::default() };
        let one_way = vec![vec![if rank == 0 { Peer::to(1, 0) } else { Peer::from(0, 0) }]];
        let exposure = Exposure {
            region: (rank == 1).then_some(REGION),
            atomics: self == Self::Atomics,
            immediate: self == Self::Immediates,
            ..Exposure::default()
        };
        match self {
            Self::AgainstDirection => Wiring { threads: one_way, ..plain },
            Self::Silence => Wiring { timeout: Some(Duration::from_millis(100)), ..plain },
            Self::Unsized(strategy) => {
                let dynamic = Some(Dynamic { matching: Matching::Any, strategy, bound: 1000 });
                Wiring { dynamic, checking: true, ..plain }
            }
            Self::WriteAndRead | Self::BeyondRegion | Self::Immediates | Self::Atomics => {
                Wiring { size: 8, exposure: Some(exposure), ..plain }
            }
            Self::Records => {
                let gathering =
                    (rank == 0).then_some(Gathering { region: REGION, records: Some(2) });
                Wiring { threads: one_way, size: 1000, gathering, ..plain }
            }
            Self::Sum => Wiring { scratch: Call::AllReduce.scratch(4, (rank, 2)), ..plain },
            _ => Wiring { checking: true, ..plain },
        }
    }
}

struct Trial<'a> {
    case: Case,
    control: &'a Control,
    kind: &'a Kind,
    wiring: &'a Wiring,
}

impl EndpointUser for Trial<'_> {
    type Output = Result<()>;

    fn take(self, mut port: Box<impl Endpoint>) -> Result<()> {
        if self.wiring.checking {
            port.ledger().set_checker(Arc::new(Sequenced::new(self.wiring, 1)));
        }
        self.run(&mut *port)?;
        use Case::{AgainstDirection, BeyondRegion, BeyondSize, BeyondWindow, Silence};
        match self.case {
            AgainstDirection | BeyondRegion | BeyondSize | BeyondWindow | Silence => {
                self.control.barrier(|| ())
            }
            _ => self.meet(&mut *port),
        }
        port.ledger().fault.take().map_or(Ok(()), Err)
    }
}

fn until(mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    while !holds()? {}
    Ok(())
}

/// Carries out each operation, with `given` in its slot, and says what is in the slots afterwards.
fn operate(
    port: &mut impl Endpoint,
    operation: Operation,
    given: u64,
    requests: &[(usize, u64)],
) -> Result<Vec<u64>> {
    port.ledger().free_slots(0).for_each(|slot| slot.copy_from_slice(&given.to_ne_bytes()));
    let remote = port.remote_memory()?;
    assert!(remote.region_len() == REGION && remote.room() >= requests.len());
    for together in requests.chunks(if remote.keeps_order() { WINDOW } else { 1 }) {
        let each = together.iter().map(|&(offset, expected)| Request { offset, expected });
        let mut left = together.len();
        remote.post_operations(operation, each, true)?;
        while left > 0 {
            left -= remote.reap_operations()?;
        }
    }
    let slots = port.ledger().free_slots(WINDOW - requests.len());
    Ok(slots.map(|slot| u64::from_ne_bytes(slot.try_into().unwrap())).collect())
}

impl Trial<'_> {
    fn meet(&self, port: &mut impl Endpoint) {
        self.control.barrier(|| port.progress());
    }

    fn run(&self, port: &mut impl Endpoint) -> Result<()> {
        let leads = self.control.rank == 0;
        match self.case {
            Case::Order => {
                for len in LENS {
                    port.post_receives(0, WINDOW, len)?;
                    port.post_sends(0, WINDOW, || len)?;
                    port.reap(0)?;
                    match leads {
                        true => port.send(0, len).and_then(|()| port.receive(0, len))?,
                        false => port.echo(0, len)?,
                    }
                }
                let [count, bytes] =
                    [LENS.len(), LENS.iter().sum()].map(|it| (it * (WINDOW + 1)) as u64);
                assert_eq!(port.ledger().tally.words()[..5], [count, bytes, count, bytes, count]);
                assert!(!port.has_stray_message()?);
            }
            // Each send refills the same buffer, while the receiver is not yet looking.
            Case::SendFreesItsBuffer if leads => {
                (0..WINDOW).try_for_each(|_| port.send(0, SIZE))?
            }
            Case::SendFreesItsBuffer => {
                std::thread::sleep(Duration::from_millis(50));
                (0..WINDOW).try_for_each(|_| port.receive(0, SIZE))?;
            }
            Case::Signals => {
                port.expect_acknowledgement(0)?;
                assert!(!port.try_reap(0)?);
                self.meet(port);
                port.acknowledge(0)?;
                until(|| port.try_reap(0))?;
                assert_eq!(port.ledger().tally, Tally::default());
            }
            Case::DirectionsAreReapedApart if leads => {
                port.post_receives(0, 1, 8)?;
                port.post_sends(0, 1, || 8)?;
                until(|| port.try_reap_sends(0))?;
                assert!(!port.try_reap_receives(0)?);
                self.meet(port);
                until(|| port.try_reap_receives(0))?;
                assert_eq!(port.ledger().tally.verified, 1);
            }
            Case::DirectionsAreReapedApart => {
                port.receive(0, 8)?;
                self.meet(port);
                port.send(0, 8)?;
            }
            Case::BeyondWindow if leads => assert!(port.post_sends(0, WINDOW + 1, || 8).is_err()),
            Case::BeyondWindow => assert!(port.post_receives(0, WINDOW + 1, 8).is_err()),
            Case::BeyondSize if leads => assert!(port.send(0, SIZE + 1).is_err()),
            Case::BeyondSize => assert!(port.receive(0, SIZE + 1).is_err()),
            Case::AgainstDirection if leads => assert!(port.receive(0, 8).is_err()),
            Case::AgainstDirection => assert!(port.send(0, 8).is_err()),
            Case::Stray if leads => port.send(0, 8)?,
            Case::Stray => until(|| {
                port.progress();
                port.has_stray_message()
            })?,
            Case::Silence => {
                let (start, rank) = (port.now(), self.control.rank);
                let waited = if leads {
                    port.receive(0, 8)
                } else {
                    port.expect_acknowledgement(0).and_then(|()| port.reap(0))
                };
                assert!(matches!(waited, Err(Error::Link(it)) if it.links == [[rank, 1 - rank]]));
                assert!(port.now() - start >= 100_000_000);
            }
            Case::Unsized(_) => {
                assert!(leads || port.receive_unsized(0, false)?.is_none());
                self.meet(port);
                for len in LENS {
                    let expected = Arrival { link: 0, len };
                    match leads {
                        true => port.send(0, len)?,
                        false => until(|| {
                            Ok(port
                                .receive_unsized(0, false)?
                                .inspect(|it| assert_eq!(*it, expected))
                                .is_some())
                        })?,
                    }
                }
            }
            Case::WriteAndRead | Case::Atomics | Case::BeyondRegion => self.remote_memory(port)?,
            // Far more than the target has receives for.
            Case::Immediates if leads => (1..=MANY)
                .try_for_each(|word| operate(port, Operation::Write, word, &[(0, 0)]).map(drop))?,
            Case::Immediates => {
                for least in 1..=MANY {
                    port.expect_acknowledgement(0).and_then(|()| port.reap(0))?;
                    assert!(port.ledger().region()?.atomic(0).unwrap().load(Relaxed) >= least);
                }
                assert!(!port.has_stray_message()?);
            }
            Case::Records if leads => {
                port.gather()?
                    .describe(&[Span { offset: 3000, len: 900 }, Span { offset: 7, len: 100 }])?;
                port.gather()?.post_described()?;
                port.reap(0)?;
            }
            Case::Records => {
                port.receive(0, 1000)?;
                let mut expected = [0; 1000];
                content::fill_source(3000, &mut expected[..900]);
                content::fill_source(7, &mut expected[900..]);
                let holds = |buffer: &Landing| {
                    let expected = std::cell::RefCell::new(expected.iter());
                    buffer
                        .first_unsound(1000, |byte| expected.borrow_mut().next() == Some(&byte))
                        .is_none()
                };
                assert!(port.landing_buffers().iter().any(holds));
            }
            Case::Sum => {
                let (all, own) = (port.collectives()?, 10 + self.control.rank as u32);
                all.buffers(Call::AllReduce, 4)?.0.copy_from_slice(&own.to_ne_bytes());
                assert!(all.timed_call(Call::AllReduce, 4)? > 0);
                assert_eq!(all.buffers(Call::AllReduce, 4)?.1, 21u32.to_ne_bytes());
                assert!(all.call(Call::AllToAll, 1 << 20).is_err());
            }
            Case::Lacking => {
                let has = [
                    port.remote_memory().is_ok(),
                    port.gather().is_ok(),
                    port.collectives().is_ok(),
                ];
                let declared =
                    [Capability::RemoteMemory, Capability::Gather, Capability::Collectives];
                assert_eq!(has, declared.map(|it| self.kind.can(it)));
            }
        }
        Ok(())
    }

    fn remote_memory(&self, port: &mut impl Endpoint) -> Result<()> {
        let (leads, last) = (self.control.rank == 0, REGION - 8);
        if !leads {
            [0, last].into_iter().try_for_each(|at| {
                port.ledger().region().unwrap().write(at, &5u64.to_ne_bytes())
            })?;
            port.synchronise()?;
        }
        self.meet(port);
        match self.case {
            _ if !leads => {}
            Case::BeyondRegion => {
                return operate(port, Operation::Write, 0, &[(last + 1, 0)])
                    .map_or(Ok(()), |_| panic!("it was taken"));
            }
            Case::Atomics => {
                assert_eq!(operate(port, Operation::FetchAdd, 0, &[(last, 0); 2])?, [5, 6]);
                assert_eq!(
                    operate(port, Operation::CompareSwap, 0, &[(last, 1), (last, 7), (last, 8)])?,
                    [7, 7, 8]
                );
            }
            _ => {
                operate(port, Operation::Write, 9, &[(last, 0)])?;
                assert_eq!(operate(port, Operation::Read, 0, &[(0, 0), (last, 0)])?, [5, 9]);
            }
        }
        if self.case != Case::BeyondRegion {
            self.meet(port);
            port.synchronise()?;
            let mut word = 9u64.to_ne_bytes();
            if !leads {
                port.ledger().region()?.read(last, &mut word)?;
            }
            assert_eq!(u64::from_ne_bytes(word), 9);
        }
        Ok(())
    }
}

fn conform(control: &Control, kind: &Kind) -> Result<()> {
    let mut transport = (kind.start)(control, &Params::new())?;
    let setting = |word: String| {
        let (name, count) = word.split_once('=').expect("SETTING=COUNT");
        (name.to_owned(), count.parse().expect("a count"))
    };
    let settings: Params = std::env::args().skip(2).map(setting).collect();
    for (case, needs) in CASES.into_iter().filter(|&(_, needs)| kind.can(needs)) {
        let wiring = &Wiring { settings: settings.clone(), ..case.wiring(control.rank) };
        if control.any(!transport.can(needs), || ()) {
            continue;
        }
        transport.admit(wiring)?;
        let endpoint = transport.connect(control, wiring)?.endpoints.remove(0);
        with_endpoint(endpoint, Trial { case, control, kind, wiring })
            .map_err(|error| error.at(format!("{case:?}")))?;
        transport.leave_group(matches!(case, Case::Stray | Case::Silence));
        if control.rank == 0 {
            println!("{case:?} holds");
        }
    }
    Ok(())
}

struct Cable;

impl Model for Cable {
    fn passage(&mut self, _: usize, _: usize, len: usize, _: f64) -> Option<Passage> {
        Some(Passage { busy: len as f64 * 1e-9, latency: 1e-6 })
    }
}

fn main() {
    let name = std::env::args().nth(1).expect("a transport's name");
    let Some(kind) = TRANSPORTS.iter().find(|kind| kind.name == name) else {
        assert_eq!(name, simulation::KIND.name);
        simulation::run(2, Cable, |control| conform(&control, &simulation::KIND).unwrap());
        return;
    };
    kind.prepare_process();
    // The other rank would wait for ever.
    std::panic::set_hook(Box::new(|panic| abort::end_job(rankbench::failed!("{panic}"))));
    let control =
        mpi::start(false, String::new(), Duration::from_secs(60), Pulse::default()).job.unwrap();
    control.trust_all_pairs();
    abort::or_end_job(conform(&control, kind));
    mpi::finish(Some(control));
}
