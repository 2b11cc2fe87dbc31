//! Lets `report` take the collection options of the command that made the recording, and checks them against it.

use super::args::CollectArgs;
use crate::collect::CounterMode;
use crate::error::{Result, refuse};
use crate::model::{Bins, Setup};

const HEADING: &str = "Collection (accepted if the recording was made with them)";

#[derive(clap::Args)]
#[command(mut_args = |arg| if arg.get_help_heading() == Some("Collection") { arg.help_heading(HEADING) } else { arg })]
#[command(mut_arg("counters", |arg| arg.help("How hardware counters were read")))]
#[command(mut_arg("explain", |arg| arg.help("The explanation is shown without it too, if the recording has one")))]
#[command(mut_arg("trace_buffer", |arg| arg.help("The size of the trace's rings. It is not recorded, and so not checked")))]
#[command(mut_arg("max_threads", |arg| arg.help("The most threads that the kernel kept accounts for")))]
#[command(mut_arg("cpus", |arg| {
    arg.help("Only these CPUs, as in 0-3,8. It needs --by cpu").help_heading(None).display_order(1)
}))]
pub struct RepeatedArgs {
    #[command(flatten)]
    pub collect: CollectArgs,
    /// With -p: also the descendants that existed already
    #[arg(long, conflicts_with_all = ["cgroup", "pod"])]
    pub children: bool,
}

impl RepeatedArgs {
    /// Refuses an option that the recording was not made with.
    pub fn check(&self, recorded: &Setup) -> Result<()> {
        // Listing every field makes a new option a compile error here, until it is checked.
        let CollectArgs {
            cpus: _,
            counters,
            user_only,
            bins,
            delays,
            probes,
            max_threads,
            arguments,
            explain,
            trace_buffer: _,
        } = &self.collect;
        let switches = [
            ("--delays", *delays, recorded.delays),
            ("--explain", *explain, recorded.explains),
            ("--args", *arguments, recorded.arguments),
            ("--user-only", *user_only, recorded.user_only),
            ("--children", self.children, recorded.scope.children),
        ];
        if let Some((flag, ..)) = switches.iter().find(|(_, is_typed, is_recorded)| *is_typed && !is_recorded) {
            return mismatch(flag, &format!("without {flag}"));
        }
        if let Some(probe) = probes.iter().find(|probe| !recorded.probes.contains(&probe.name)) {
            return mismatch(&format!("--probe {}", probe.name), &format!("without a probe named {}", probe.name));
        }
        if bins.is_some_and(|bins| bins != recorded.instruction_bins) {
            return match recorded.instruction_bins {
                Bins::Exponential => mismatch("--bins", "with --bins exp"),
                Bins::Linear { width } => mismatch("--bins", &format!("with --bins linear:{width}")),
            };
        }
        counters.map_or(Ok(()), |mode| check_counters(mode, recorded))?;
        match (max_threads, recorded.requested.as_ref().map(|requested| requested.max_threads)) {
            (Some(_), Some(None)) => mismatch("--max-threads", "without --max-threads"),
            (Some(typed), Some(Some(most))) if *typed != most => {
                mismatch("--max-threads", &format!("with --max-threads {most}"))
            }
            _ => Ok(()),
        }
    }
}

/// An earlier release's recording tells only whether it has counters.
fn check_counters(typed: CounterMode, recorded: &Setup) -> Result<()> {
    let has_counters = recorded.plan.group_count() > 0;
    let agrees = has_counters != (typed == CounterMode::Off);
    match recorded.requested.as_ref().map(|requested| &requested.counters) {
        Some(mode) if *mode == typed.word() => Ok(()),
        Some(_) if agrees && matches!(typed, CounterMode::Off | CounterMode::Auto) => Ok(()),
        Some(mode) => mismatch("--counters", &format!("with --counters {mode}")),
        None if agrees => Ok(()),
        None => {
            mismatch("--counters", if has_counters { "with hardware counters" } else { "without hardware counters" })
        }
    }
}

fn mismatch(flag: &str, how: &str) -> Result<()> {
    refuse!("this recording was made {how}; leave out {flag}, or record again with it")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::report::PartArgs;
    use crate::model::{Requested, ScopeInfo};

    #[derive(Parser)]
    struct Typed {
        #[command(flatten)]
        scope: PartArgs,
        #[command(flatten)]
        repeated: RepeatedArgs,
    }

    fn check(options: &str, recorded: &Setup) -> Result<(), String> {
        let typed = Typed::parse_from(["report"].into_iter().chain(options.split(' ')));
        typed.repeated.check(recorded).map_err(|error| error.to_string())
    }

    fn requested(counters: &str, max_threads: Option<u32>) -> Setup {
        Setup { requested: Some(Requested { counters: counters.into(), max_threads }), ..Setup::default() }
    }

    #[test]
    fn an_option_is_accepted_only_if_the_recording_has_it() {
        let full = Setup {
            delays: true,
            explains: true,
            user_only: true,
            instruction_bins: Bins::Linear { width: 50 },
            probes: vec!["reads".into()],
            scope: ScopeInfo { children: true, ..ScopeInfo::default() },
            ..requested("exact", Some(64))
        };
        for (option, complaint) in [
            ("--delays", "without --delays; leave out --delays, or record again with it"),
            ("--explain", "without --explain; leave out --explain, or record again with it"),
            ("--user-only", "without --user-only"),
            ("--children", "without --children"),
            ("--bins linear:50", "with --bins exp"),
            ("--probe reads=tracepoint:syscalls:sys_enter_read", "without a probe named reads"),
            ("--counters exact", "with --counters off"),
            ("--max-threads 64", "without --max-threads"),
        ] {
            assert_eq!(check(option, &full), Ok(()));
            let error = check(option, &requested("off", None)).unwrap_err();
            assert!(error.contains(complaint), "{error}");
        }
        for (option, complaint) in
            [("--bins exp", "linear:50"), ("--max-threads 8", "64"), ("--counters sampled", "exact")]
        {
            assert!(check(option, &full).is_err_and(|error| error.contains(complaint)), "{option}");
        }
    }

    #[test]
    fn an_earlier_recording_is_judged_by_what_it_holds() {
        assert_eq!(check("--counters off --max-threads 8", &Setup::default()), Ok(()));
        assert!(check("--counters exact", &Setup::default()).is_err_and(|error| error.contains("without hardware")));
    }
}
