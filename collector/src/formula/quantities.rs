//! Declares the table of quantities as the inputs of a catalogue.

use super::{Catalogue, Error};
use crate::host::Cpu;
use crate::model::{HistogramKind, InputKind, PERCENTILES, QUANTITIES, Unit};

impl Catalogue {
    /// The metrics of a CPU with every quantity, and with the user's probes or `counters` as inputs too.
    pub fn with_inputs<'a>(cpu: &Cpu, counters: impl IntoIterator<Item = &'a str>) -> Result<Self, Error> {
        let mut catalogue = Self::new(cpu);
        for quantity in QUANTITIES {
            catalogue.declare_as(InputKind::Quantity(quantity), quantity.name, quantity.unit.clone(), quantity.help)?;
        }
        for kind in HistogramKind::ALL {
            let name = kind.name();
            let mut declare = |suffix, share, help: String| {
                catalogue.declare_as(InputKind::Statistic(kind, share), &format!("{name}.{suffix}"), kind.unit(), &help)
            };
            for (suffix, share) in PERCENTILES {
                declare(suffix, Some(share), format!("Percentile {} of {name}", 1000.0 * share / 10.0))?;
            }
            declare("max", None, format!("The largest sample of {name}, or its bin's upper edge"))?;
        }
        for name in counters {
            catalogue.declare(name, Unit::Count, "A count of the user's own")?;
        }
        Ok(catalogue)
    }
}
