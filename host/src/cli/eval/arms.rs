//! Which policies `eval run` tries, and on which agent.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgGroup, Args};

use crate::config::{self, ArmConfig, Config, ExperimentConfig};
use crate::eval::Task;

const SWEPT: &str = "priority-threshold";

/// What that policy takes a task with no priority to have, unless it is set otherwise.
const USUAL_PRIORITY: f64 = 0.5;

/// More would run for longer than anyone means to.
const MOST_THRESHOLDS: usize = 12;

#[derive(Args)]
#[command(group(ArgGroup::new("arms").required(true).multiple(true)))]
pub struct Choice {
    /// A policy, as NAME or NAME@DIGEST; may be repeated
    #[arg(long, short, group = "arms", value_delimiter = ',', value_parser = parse_policy)]
    policy: Vec<String>,
    /// Each arm of this experiment, with its settings and transcoders
    #[arg(long, group = "arms", value_name = "NAME")]
    experiment: Option<String>,
    /// priority-threshold at each of these thresholds [default: one for each step in the tasks' priorities]
    #[arg(long, group = "arms", num_args = 0.., value_delimiter = ',', value_name = "θ", value_parser = parse_threshold)]
    sweep: Option<Vec<f64>>,
    /// The agent or group that gets the tasks [default: the experiment's, the configuration's `default`, or the
    /// only one that is not a specialist]
    #[arg(long, value_name = "NAME")]
    to: Option<String>,
}

pub struct Chosen {
    pub route: String,
    /// Each with its threshold, if it is part of a sweep.
    pub arms: Vec<(ArmConfig, Option<f64>)>,
}

impl Choice {
    pub fn resolve(self, config: &Config, tasks: &[Task]) -> Result<Chosen> {
        let experiment = self.experiment.as_ref().map(|name| {
            config
                .experiments
                .get(name)
                .with_context(|| format!("there is no [experiments.{name}]"))
        });
        let experiment = experiment.transpose()?;
        let route = route(config, self.to, experiment)?;
        let named = self.policy.into_iter().map(|it| ArmConfig::of_policy(it.clone(), it, None));
        let arms = named.chain(experiment.into_iter().flat_map(|it| it.arms.clone()));
        let mut arms = Vec::from_iter(arms.map(|arm| (arm, None)));
        if let Some(given) = self.sweep {
            let (.., own) =
                config.routings().find(|(name, ..)| **name == route).expect("it is served");
            let settings =
                ArmConfig::of_policy(String::new(), SWEPT.into(), None).applied_to(&own).settings;
            for threshold in if given.is_empty() { steps(tasks, &settings)? } else { given } {
                let mut settings = settings.clone();
                settings.insert("threshold".into(), threshold.into());
                let name = format!("{SWEPT}-{threshold}");
                arms.push((
                    ArmConfig::of_policy(name, SWEPT.into(), Some(settings)),
                    Some(threshold),
                ));
            }
        }
        let mut names = BTreeSet::new();
        for (arm, _) in &arms {
            ensure!(names.insert(&arm.name), "{} is given twice", arm.name);
        }
        Ok(Chosen { route, arms })
    }
}

impl Chosen {
    /// An error names an arm's policy by its key in the configuration, which nobody has written.
    pub fn reworded(error: anyhow::Error) -> anyhow::Error {
        anyhow::anyhow!(format!("{error:#}").replace("experiments.eval.arms.", "the evaluation's "))
    }

    /// The arms become the only experiment, which gives them the checks and the inheritance of any other.
    pub fn change(&self) -> impl FnOnce(Config) -> Config + use<> {
        let arms = self.arms.iter().map(|(arm, _)| arm.clone()).collect();
        let experiments =
            [("eval".into(), ExperimentConfig::of_arms(self.route.clone(), arms))].into();
        |config| Config { experiments, ..config }
    }
}

fn route(
    config: &Config,
    to: Option<String>,
    experiment: Option<&ExperimentConfig>,
) -> Result<String> {
    let is_consulted =
        |name: &&String| config.transcoders.values().any(|it| it.agent.as_ref() == Some(name));
    let leads = match (&to, experiment, &config.default) {
        (Some(name), ..) | (None, None, Some(name)) => vec![name],
        (None, Some(experiment), _) => experiment.agents.iter().collect(),
        (None, None, None) => {
            config.routings().map(|it| it.0).filter(|it| !is_consulted(it)).collect()
        }
    };
    match leads[..] {
        [name] if config.serves(name) => Ok(name.clone()),
        _ => {
            let names = Vec::from_iter(config.routings().map(|(name, ..)| name.as_str()));
            bail!("say with --to which of these gets the tasks: {}", names.join(", "))
        }
    }
}

/// The tasks' priorities, and one threshold above them all: no other would route any task differently.
fn steps(tasks: &[Task], settings: &toml::Table) -> Result<Vec<f64>> {
    let usual = settings.get("default_priority").and_then(|it| config::to_json(it).as_f64());
    let mut steps =
        Vec::from_iter(tasks.iter().map(|it| it.priority().or(usual).unwrap_or(USUAL_PRIORITY)));
    steps.sort_by(f64::total_cmp);
    steps.dedup();
    steps.extend(steps.last().map(|highest| highest.floor() + 1.0));
    ensure!(
        steps.len() <= MOST_THRESHOLDS,
        "the tasks have {} different priorities; give --sweep some thresholds, such as 0,0.5,1",
        steps.len() - 1
    );
    Ok(steps)
}

fn parse_policy(policy: &str) -> Result<String> {
    config::check_policy(policy).map(|()| policy.to_owned())
}

fn parse_threshold(text: &str) -> Result<f64> {
    crate::a2a::message::parse_priority(text)
        .context("give numbers, and put the tasks file before --sweep")
}
