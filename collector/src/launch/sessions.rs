//! Keeps one session for all the runs, and starts another only where a run would otherwise be measured wrongly.

use anyhow::{Result, ensure};
use indexmap::IndexSet;

use crate::collect::{Monitor, Options, Session};
use crate::host::Cpu;
use crate::model::{Granularity, Setup};
use crate::pipeline::Pipeline;

/// The most leftover processes that a note names.
const MOST_NAMED: usize = 3;

pub struct Sessions<'a> {
    options: Options,
    cpu: &'a Cpu,
    setup: Setup,
    monitor: Option<Monitor>,
    /// The names of the processes that outlived their runs.
    leftovers: IndexSet<String>,
}

impl<'a> Sessions<'a> {
    /// Starts the first session. `make` makes the pipelines once its setup is known.
    pub fn start<const N: usize>(
        options: Options,
        cpu: &'a Cpu,
        make: impl FnOnce(&Setup) -> Result<[Pipeline; N]>,
    ) -> Result<(Self, [Pipeline; N])> {
        let options = Options { launches: true, ..options };
        let mut session = Session::start(options.clone(), cpu)?;
        let (setup, mut pipelines) = (session.setup.clone(), make(&session.setup)?);
        pipelines[0].check(&mut session)?;
        let monitor = Some(pipelines[0].monitor(session)?);
        Ok((Self { options, cpu, setup, monitor, leftovers: IndexSet::new() }, pipelines))
    }

    /// A session that holds nothing of what went before.
    pub fn clean(&mut self, pipeline: &mut Pipeline) -> Result<&Monitor> {
        let monitor = match self.monitor.take() {
            Some(monitor) => monitor,
            None => {
                let session = Session::start(self.options.clone(), self.cpu)?;
                ensure!(session.setup.plan == self.setup.plan, "another tool took or freed counters between two runs");
                pipeline.monitor(session)?
            }
        };
        monitor.session().discard()?;
        Ok(self.monitor.insert(monitor))
    }

    /// Call it after `--prepare`, which may have built a probed file anew.
    pub fn forget_files(&mut self) {
        self.monitor.take_if(|_| self.options.has_probes());
    }

    /// Call it between two measured runs. What a run leaves running keeps its accounts, and would count for the next.
    pub fn forget_leftovers(&mut self) -> Result<()> {
        let Some(monitor) = self.monitor.take() else { return Ok(()) };
        if !monitor.session().targets_have_exited()? {
            let alive = monitor.session().alive(Granularity::Thread);
            self.leftovers.extend(alive.iter().filter_map(|task| Some(task.process.as_ref()?.name.to_string())));
        } else if monitor.session().knows_every_task()? {
            self.monitor = Some(monitor);
        }
        Ok(())
    }

    pub fn note(&self) -> Option<String> {
        let names = Vec::from_iter(self.leftovers.iter().take(MOST_NAMED).map(String::as_str)).join(", ");
        let more = if self.leftovers.len() > MOST_NAMED { " and more" } else { "" };
        (!self.leftovers.is_empty()).then(|| {
            format!(
                "Runs left processes behind: {names}{more}. They do not count for later runs, but may have slowed them; \
                 --prepare can end them."
            )
        })
    }
}
