//! Compares the analysis with a simulated machine, whose every microsecond is known.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Script;
use crate::analysis::explain::{Explainer, Lanes, Span};
use crate::model::{Actor, Chain, Departure, Explanation, Reason, Root, ThreadGroup, ThreadState, Trace, WakeCause};

const NAMES: [&str; 7] = ["main", "pool-1", "pool-2", "pool-3", "pool-4", "io", "!client"];
const CPUS: usize = 2;
const TICK_NS: u64 = 1000;
const REASONS: [Reason; 4] = [Reason::Futex, Reason::Poll, Reason::Futex, Reason::Disk];

/// An action, a CPU and a choice among threads or reasons.
type Move = (u8, usize, usize);

#[derive(Clone, Copy, PartialEq)]
enum Doing {
    Awake(ThreadState),
    /// The waker is filled in when the sleep ends. It is `Some(None)` for an interrupt.
    Asleep(Reason, Option<Option<usize>>),
}

const RUNNING: Doing = Doing::Awake(ThreadState::Running);
const WAITING: Doing = Doing::Awake(ThreadState::Waiting);

struct Machine {
    script: Script,
    /// What each thread did in each tick.
    ticks: Vec<[Doing; NAMES.len()]>,
}

impl Machine {
    /// At first every thread waits for a CPU. Each move takes a tick.
    fn run(moves: &[Move]) -> Self {
        let (mut script, mut cpus) = (Script::new(&NAMES), [None::<usize>; CPUS]);
        let actor = |thread: Option<usize>| thread.map_or(Actor::Idle, |index| Actor::Thread(index as u32));
        for thread in 0..NAMES.len() {
            script.switch(0, 0, Actor::Idle, Departure::Preempted, actor(Some(thread)));
            script.switch(0, 0, actor(Some(thread)), Departure::Preempted, Actor::Idle);
        }
        let mut ticks = vec![[WAITING; NAMES.len()]];
        for &(action, cpu, choice) in moves {
            let (time_ns, mut now, current) = (ticks.len() as u64 * TICK_NS, ticks[ticks.len() - 1], cpus[cpu]);
            let mut in_turn = (0..NAMES.len()).map(|step| (choice + step) % NAMES.len());
            if action < 4 {
                let (next, reason) = (in_turn.find(|&it| now[it] == WAITING), REASONS[choice % REASONS.len()]);
                let sleeps = action > 0 && current.is_some();
                current.inspect(|&prev| now[prev] = if sleeps { Doing::Asleep(reason, None) } else { WAITING });
                next.inspect(|&next| now[next] = RUNNING);
                let departure = if sleeps { Departure::Sleeps(reason) } else { Departure::Preempted };
                script.switch(time_ns, cpu as u32, actor(current), departure, actor(next));
                cpus[cpu] = next;
            } else if let Some(target) = in_turn.find(|&it| matches!(now[it], Doing::Asleep(..))) {
                let waker = current.filter(|_| action > 4);
                let cause = if waker.is_some() { WakeCause::Task } else { WakeCause::Interrupt };
                script.wakeup(time_ns, cpu as u32, actor(current), cause, target as u32);
                for tick in ticks.iter_mut().rev() {
                    let Doing::Asleep(_, end) = &mut tick[target] else { break };
                    *end = Some(waker);
                }
                now[target] = WAITING;
            }
            ticks.push(now);
        }
        Self { script, ticks }
    }

    fn end_ns(&self) -> u64 {
        self.ticks.len() as u64 * TICK_NS
    }

    fn state(&self, time_ns: u64, thread: usize) -> ThreadState {
        match self.ticks[(time_ns / TICK_NS) as usize][thread] {
            Doing::Awake(state) => state,
            Doing::Asleep(reason, _) => ThreadState::Asleep(reason),
        }
    }

    /// Follows each tick of each sleep, one at a time.
    fn chains(&self) -> HashMap<Chain, u64> {
        let (mut chains, group) = (HashMap::new(), |thread: usize| ThreadGroup::of(NAMES[thread], &"app".into()));
        for (tick, time_ns) in self.ticks.iter().zip((0..).step_by(TICK_NS as usize)) {
            for victim in (0..NAMES.len()).filter(|&thread| self.script.threads[thread].is_measured) {
                let Doing::Asleep(reason, Some(waker)) = tick[victim] else { continue };
                let mut root = victim;
                while let Doing::Asleep(Reason::Futex | Reason::Poll, Some(Some(waker))) = tick[root] {
                    root = waker;
                }
                let root = Root { group: group(root), state: self.state(time_ns, root) };
                let chain =
                    Chain { victim: group(victim), reason: ThreadState::Asleep(reason), waker: waker.map(group), root };
                *chains.entry(chain).or_default() += TICK_NS;
            }
        }
        chains
    }

    /// The trace in pieces that end at these shares of its length.
    fn pieces(&self, cuts: &[f64]) -> Vec<Trace> {
        let mut ends = Vec::from_iter(cuts.iter().map(|cut| (cut * self.ticks.len() as f64) as u64 * TICK_NS));
        ends.extend([0, self.end_ns()]);
        ends.sort_unstable();
        ends.dedup();
        ends.windows(2).map(|ends| self.script.trace(ends[0], ends[1])).collect()
    }
}

fn explain(pieces: &[Trace]) -> Explanation {
    let (mut explainer, mut sum) = (Explainer::default(), Explanation::default());
    for piece in pieces {
        explainer.push(piece);
        sum.extend(explainer.take());
    }
    sum
}

fn spans(pieces: &[Trace]) -> Vec<Span> {
    let mut lanes = Lanes::default();
    let mut spans = Vec::from_iter(pieces.iter().flat_map(|piece| lanes.push(piece)));
    spans.extend(lanes.close());
    spans
}

/// Whatever the events, the chains add up to the sleeps, and the critical path to the whole time.
fn assert_adds_up(pieces: &[Trace], end_ns: u64) {
    let sleeps = spans(pieces).into_iter().filter(|span| span.thread.is_measured && span.is_ended_sleep());
    let explanation = explain(pieces);
    assert_eq!(explanation.chains.values().sum::<u64>(), sleeps.map(|span| span.time_ns()).sum::<u64>());
    assert_eq!(explanation.covered_ns, pieces.iter().map(|piece| piece.to_ns - piece.from_ns).sum::<u64>());
    let mut explainer = Explainer::of_command(1, 0);
    pieces.iter().for_each(|piece| explainer.push(piece));
    assert_eq!(explainer.take_critical_path(end_ns).iter().map(|step| step.time_ns).sum::<u64>(), end_ns);
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    prop::collection::vec((0..8u8, 0..CPUS, 0..NAMES.len()), 0..200)
}

fn cuts() -> impl Strategy<Value = Vec<f64>> {
    prop::collection::vec(0.0..1.0, 0..6)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn chains_are_those_of_following_each_moment_however_the_trace_is_cut(moves in moves(), cuts in cuts()) {
        let machine = Machine::run(&moves);
        prop_assert_eq!(HashMap::from_iter(explain(&machine.pieces(&cuts)).chains), machine.chains());
    }

    #[test]
    fn a_whole_trace_gives_every_state_of_every_thread(moves in moves(), cuts in cuts()) {
        let machine = Machine::run(&moves);
        let spans = spans(&machine.pieces(&cuts));
        prop_assert_eq!(spans.iter().map(Span::time_ns).sum::<u64>(), NAMES.len() as u64 * machine.end_ns());
        prop_assert!(spans.iter().all(|span| span.state != ThreadState::Unknown));
    }

    #[test]
    fn wrapped_rings_make_nothing_up(moves in moves(), cuts in cuts(), lost: [bool; 7]) {
        let machine = Machine::run(&moves);
        let pieces = Vec::from_iter(machine.pieces(&cuts).into_iter().zip(lost).filter(|it| !it.1).map(|it| it.0));
        assert_adds_up(&pieces, machine.end_ns());
        for span in spans(&pieces).iter().filter(|span| span.state != ThreadState::Unknown) {
            for time_ns in (span.from_ns..span.to_ns).step_by(TICK_NS as usize) {
                prop_assert_eq!(span.state, machine.state(time_ns, span.thread.tid as usize - 1), "{:?}", span);
            }
        }
        let truth = machine.chains();
        for (chain, time_ns) in explain(&pieces).chains {
            let is_known = chain.reason != ThreadState::Unknown && chain.root.state != ThreadState::Unknown;
            prop_assert!(!is_known || truth.get(&chain) >= Some(&time_ns), "{:?}", chain);
        }
    }

    #[test]
    fn missing_events_lose_no_time(moves in moves(), cuts in cuts(), missing in prop::collection::vec(any::<prop::sample::Index>(), 1..10)) {
        let mut machine = Machine::run(&moves);
        for index in missing {
            machine.script.events.remove(index.index(machine.script.events.len()));
        }
        assert_adds_up(&machine.pieces(&cuts), machine.end_ns());
    }

    /// Threads wake each other in cycles, run on two CPUs at once, and live on after they exit.
    #[test]
    fn any_events_at_all_lose_no_time(events in prop::collection::vec((0..40u64, 0..3u32, 0..8usize, 0..5u32, 0..4u32), 0..150), cuts in cuts()) {
        let mut machine = Machine::run(&[(7, 0, 0); 40]);
        for (tick, cpu, kind, one, other) in events {
            let one = if one == 4 { Actor::OtherTenants } else { Actor::Thread(one) };
            let [futex, poll] = [Reason::Futex, Reason::Poll].map(Departure::Sleeps);
            match [Departure::Preempted, Departure::Exits, futex, poll].get(kind) {
                Some(&departure) => _ = machine.script.switch(tick * TICK_NS, cpu, one, departure, Actor::Thread(other)),
                None => {
                    let cause = [WakeCause::Task, WakeCause::Task, WakeCause::Fork, WakeCause::Interrupt][kind - 4];
                    machine.script.wakeup(tick * TICK_NS, cpu, one, cause, other);
                }
            }
        }
        assert_adds_up(&machine.pieces(&cuts), machine.end_ns());
    }
}
