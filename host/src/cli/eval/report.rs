//! `modalgate eval compare` and `eval curve`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;

use crate::cli::output::{say, say_json, table};
use crate::eval::{Comparison, Curve, Grid, Pairing, Results, page};

#[derive(Args)]
pub struct Compare {
    /// A results file. Differences are A minus B
    a: PathBuf,
    /// Another, for the same tasks
    b: PathBuf,
    /// The seed of the bootstrap
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    report: Report,
}

#[derive(Args)]
pub struct DrawCurve {
    /// Results files for the same tasks
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    report: Report,
}

#[derive(Args)]
struct Report {
    /// Leave out the tasks that are not in every file
    #[arg(long)]
    common: bool,
    /// Also write a page with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Report {
    fn pairing(&self) -> Pairing {
        if self.common { Pairing::LeaveOut } else { Pairing::Refuse }
    }
}

pub fn compare(Compare { a, b, seed, report }: Compare) -> Result<()> {
    let comparison =
        Comparison::new([Results::read(&a)?, Results::read(&b)?], report.pairing(), seed)?;
    if report.json {
        say_json(&json!(comparison));
    } else {
        say(format!("{}\n\n{}\n", drawn(comparison.overall()), drawn(comparison.by_category())));
        comparison.findings().iter().for_each(say);
        warn(&comparison.warnings);
    }
    report.html.map_or(Ok(()), |file| write_page(&file, page::comparison(&comparison)))
}

pub fn curve(DrawCurve { files, report }: DrawCurve) -> Result<()> {
    show_curve(&files, report.pairing(), report.json, report.html.as_deref())
}

pub fn show_curve(
    files: &[PathBuf],
    pairing: Pairing,
    json: bool,
    html: Option<&Path>,
) -> Result<()> {
    let curve =
        Curve::new(files.iter().map(|it| Results::read(it)).collect::<Result<_>>()?, pairing)?;
    if json {
        say_json(&json!(curve));
    } else {
        say(drawn(curve.grid()));
        warn(&curve.warnings);
    }
    html.map_or(Ok(()), |file| write_page(file, page::curve(&curve)))
}

fn drawn(Grid { header, rows }: Grid) -> String {
    let rows =
        rows.iter().map(|row| row.iter().map(|cell| cell.replace(['\n', '\t'], " ")).collect());
    table(&Vec::from_iter(header.iter().map(String::as_str)), rows)
}

fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| say(format!("Warning: {warning}")));
}

fn write_page(file: &Path, page: String) -> Result<()> {
    anyhow::ensure!(
        file.extension().is_none_or(|it| it != "jsonl"),
        "{} would be overwritten with a page; give --html a name that ends in .html",
        file.display()
    );
    std::fs::write(file, page).with_context(|| format!("cannot write {}", file.display()))?;
    eprintln!("The page is {}", file.display());
    Ok(())
}
