//! Reports in, a bounded set of series that only grow out, encoded for Prometheus or OpenTelemetry.
//! Nothing here touches the kernel, the network or a clock.

mod columns;
mod estimate;
mod family;
pub mod otlp;
pub mod prometheus;
mod row;
mod series;
mod sink;
#[cfg(test)]
mod tests;

pub use columns::Columns;
pub use family::{Family, Kind};
pub use series::{Series, SeriesLimits};
pub use sink::SeriesSink;
