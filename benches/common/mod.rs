//! Code shared by the benchmarks. Each benchmark uses only part of it.
#![allow(dead_code)]

pub mod figures;
pub mod meter;
pub mod services;

use clap::Parser;

#[derive(Parser)]
pub struct Options {
    /// Run only the benchmarks whose names contain FILTER
    filter: Option<String>,
    /// The number of seeds to run each release with
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    pub seeds: u64,
    /// Simulated hours per day of the soak
    #[arg(long, default_value_t = 24, value_parser = clap::value_parser!(u32).range(1..=24))]
    pub hours: u32,
    /// `cargo bench` passes this flag, and `cargo test` does not
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    pub fn is_selected(&self, name: &str) -> bool {
        self.bench && self.filter.as_ref().is_none_or(|filter| name.contains(filter))
    }
}

/// A Markdown table that is printed row by row.
pub struct Table(Option<String>);

impl Table {
    pub fn new(title: &str, columns: &[&str]) -> Table {
        let separator = "|---".repeat(columns.len());
        Table(Some(format!("\n## {title}\n\n| {} |\n{separator}|", columns.join(" | "))))
    }

    pub fn print_row(&mut self, cells: &[String]) {
        self.0.take().inspect(|header| println!("{header}"));
        println!("| {} |", cells.join(" | "));
    }
}
