//! The default solver: Newton steps on the current pattern, within a working set, until the duality gap closes.

mod leaps;
mod rounds;
mod screen;
mod working;

use super::certificate::{Dual, bounded};
use super::freedom::Freedom;
use super::irls::{Iterate, MAX_HALVINGS, Method, Step};
use super::newton::Newton;
use super::null::NullFit;
use super::{Counters, Reach, Report, Session, Solution, Solver, Task, Termination};
use crate::design::recentre;
use crate::error::{Result, check};
use rounds::Rounds;
use screen::Screen;
use working::{WorkingSet, places};

/// The fastest solver. It has converged when the duality gap, over all columns, is at most the tolerance times the
/// objective, or is at the level of rounding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Auto {
    tolerance: f64,
}

impl Auto {
    /// A tolerance of `1e-6`.
    pub fn new() -> Self {
        Self { tolerance: 1e-6 }
    }

    /// The bound on the gap, relative to the objective.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance }
    }

    /// Checks the tolerance. Every fit does so too.
    pub fn validate(&self) -> Result<()> {
        check("tolerance", self.tolerance, "finite and positive", |value| value.is_finite() && value > 0.0)
    }
}

impl Default for Auto {
    fn default() -> Self {
        Self::new()
    }
}

impl Solver for Auto {
    fn start<'a>(&self, task: &'a Task<'a>, points: usize) -> Result<Box<dyn Session + 'a>> {
        Ok(Box::new(Engine::new(task, *self, points)?))
    }
}

pub(super) struct Engine<'a> {
    iterate: Iterate<'a>,
    search: Search,
    freedom: Freedom,
    null: NullFit,
    lambda_max: f64,
    /// The strength that the iterate solves.
    solved: f64,
    /// The strength solved before that, with its working set and coefficients.
    earlier: (f64, Vec<usize>, Vec<f64>),
    /// The relative gap to work toward, which may be less than the tolerance.
    aim: f64,
}

/// The state of the search at one strength.
struct Search {
    tolerance: f64,
    aim: f64,
    working: WorkingSet,
    screen: Screen,
    rounds: Rounds,
    /// Reweight the model once this much time, in nanoseconds, has gone on steps that its stale weights made needed.
    debt: f64,
    gap: f64,
    /// The least objective and the least gap so far, and the number of checks since either improved.
    record: (f64, f64, usize),
}

impl<'a> Engine<'a> {
    pub(super) fn new(task: &'a Task<'a>, solver: Auto, points: usize) -> Result<Self> {
        solver.validate()?;
        let (mut iterate, mut working) = WorkingSet::start(task, points)?;
        let null = NullFit::run(&mut iterate, Newton::default())?;
        let mut screen = Screen::new(task);
        let gradient = screen.exact(&mut iterate);
        let perfect = iterate.loss() <= iterate.rounding;
        let lambda_max = if perfect { 0.0 } else { task.penalty.dual_norm(gradient, &mut iterate.work) };
        task.runtime.check()?;
        working.forget_gradient();
        let (tolerance, rounds) = (solver.tolerance, Rounds::new(&mut iterate));
        // Coefficients err by the root of the gap. Where a few more steps cost little, they are worth taking.
        let small = task.storage.costs(&task.features).entries <= 5e4;
        let aim = tolerance * 1e-4f64.powi(i32::from(points == 1) + i32::from(small));
        let search = Search { tolerance, aim, working, screen, rounds, debt: 0.0, gap: 0.0, record: (0.0, 0.0, 0) };
        Ok(Self {
            iterate,
            search,
            freedom: Freedom::new(task)?,
            null,
            lambda_max,
            solved: lambda_max,
            earlier: Default::default(),
            aim,
        })
    }

    /// Moves from the last solution to the one at `strength`, within the relative gap `aim`.
    fn descend(&mut self, strength: f64, aim: f64) -> Result<Termination> {
        let Self { iterate, search, .. } = self;
        iterate.strength = strength;
        // Gradients shrink roughly as the strength does, so columns within that much of entering are likely to.
        let level = strength * (strength / self.solved).clamp(0.25, 1.0).powf(0.25);
        let likely = if search.working.is_complete() { Vec::new() } else { search.screen.likely(iterate, level) };
        search.working.renew(iterate, likely)?;
        let now = (self.solved, search.working.columns().to_vec(), iterate.theta.clone());
        let (before, columns, theta) = std::mem::replace(&mut self.earlier, now);
        let ahead = (self.solved - strength) / (before - self.solved);
        let guess = (ahead > 0.0 && ahead < 2.0).then(|| {
            let old = places(search.working.columns(), &columns).map(|place| place.map_or(0.0, |k| theta[k]));
            iterate.theta.iter().zip(old).map(|(new, old)| new + ahead * (new - old)).collect()
        });
        search.rounds.restart(iterate, strength / self.solved, guess);
        (search.aim, search.record, self.solved) = (aim, (f64::INFINITY, f64::INFINITY, 0), strength);
        iterate.minimise(search, MAX_HALVINGS)
    }
}

impl Session for Engine<'_> {
    fn reach(&mut self) -> Result<Reach> {
        let task = self.iterate.model.task;
        let kinked = self.lambda_max;
        if !task.penalty.traits().unbounded {
            return Ok(Reach { lambda_max: kinked, kinked, mean_curvature: 0.0, total_curvature: 0.0 });
        }
        let mut features = task.features.clone();
        if let Some(predictor) = &self.iterate.predictor {
            recentre(task.storage, &mut features, &predictor.curvature, task.intercept, task.runtime);
        }
        self.search.working.free_columns().iter().rev().for_each(|&k| _ = features.swap_remove(k));
        let total_curvature: f64 = features.iter().map(|feature| feature.curvature).sum();
        let mean_curvature = total_curvature / features.len().max(1) as f64;
        Ok(Reach { lambda_max: f64::INFINITY, kinked, mean_curvature, total_curvature })
    }

    fn solve(&mut self, strength: f64) -> Result<Solution> {
        let task = self.iterate.model.task;
        self.iterate.counters = Counters::default();
        let is_null = strength >= self.lambda_max * (1.0 - 1e-13) && !task.penalty.traits().unbounded;
        let (mut termination, mut duality_gap) = if strength == 0.0 {
            self.search.working.release(&mut self.iterate)?;
            self.null = NullFit::run(&mut self.iterate, Newton::default())?;
            (self.null.termination, self.null.gap)
        } else if is_null {
            (self.null.termination, self.null.gap)
        } else {
            // A few rough solves on the way down cost less than one from afar, and keep the working set small.
            let distance = (self.solved / strength).clamp(1.0, 1e8);
            let stops = (distance.ln() / 2f64.ln()).ceil();
            let ratio = distance.powf(-1.0 / stops);
            for _ in 1..stops as usize {
                self.descend(self.solved * ratio, self.aim.max(1e-2))?;
            }
            (self.descend(strength, self.aim)?, self.search.gap)
        };
        let iterate = &mut self.iterate;
        let loss = iterate.loss();
        let objective = loss + iterate.penalty_value();
        if self.null.termination == Termination::Separated {
            // Toward an optimum at infinity, rounding in the dual point can hide any part of the gap.
            (termination, duality_gap) = (Termination::Separated, objective);
        }
        let report = Report {
            termination,
            objective,
            loss,
            duality_gap,
            degrees_of_freedom: self.freedom.of(iterate)?,
            step: None,
            mapping: None,
            counters: iterate.counters,
        };
        let theta = self.search.working.columns().iter().copied().zip(iterate.theta.iter().copied());
        Ok(Solution { theta: theta.filter(|entry| entry.1 != 0.0).collect(), intercept: iterate.intercept(), report })
    }
}

impl Search {
    /// Whether the last few steps achieved nothing.
    fn is_stalled(&mut self, objective: f64, gap: f64, rounding: f64) -> bool {
        let (least, narrowest, idle) = self.record;
        let progress = objective < least - 8.0 * rounding || gap < 0.7 * narrowest;
        self.record = (least.min(objective), narrowest.min(gap), if progress { 0 } else { idle + 1 });
        self.record.2 >= 3
    }
}

impl Method for Search {
    fn check(&mut self, iterate: &mut Iterate, last: Option<Step>) -> Result<Option<Termination>> {
        let Some(last) = last else { return Ok(None) };
        iterate.counters.diagnostic_checks += 1;
        let (loss, value) = (iterate.loss(), iterate.penalty_value());
        let known = self.rounds.dual.take().filter(|_| last == Step::Full);
        let (objective, local) = (loss + value, known.unwrap_or_else(|| iterate.dual(value, &self.rounds.free)));
        let aim = self.aim * objective + iterate.rounding;
        let loss_gap = if self.rounds.orthogonal { iterate.loss_gap(local.scale, loss) } else { f64::INFINITY };
        self.gap = bounded(loss_gap + local.slack, objective);
        let slow = last != Step::Full || self.gap > 0.1 * self.record.1;
        let exhausted = self.rounds.is_exhausted(iterate) || iterate.counters.diagnostic_checks >= 1000;
        let hopeless = self.is_stalled(objective, self.gap, iterate.rounding) || exhausted;
        if self.gap > aim && !hopeless {
            self.debt += if slow {
                f64::INFINITY
            } else {
                1.5 * iterate.model.costs.pass + 2.0 * iterate.model.weights.len() as f64
            };
            return Ok(None);
        }
        if !self.working.is_complete() {
            let (task, mut theta) = (iterate.model.task, vec![0.0; iterate.model.task.features.len()]);
            self.working.columns().iter().zip(&iterate.theta).for_each(|(&column, &value)| theta[column] = value);
            let bounds = self.screen.bounds(iterate, self.working.columns());
            let dual = Dual::new(
                &*task.penalty,
                iterate.strength,
                [&theta, bounds],
                value + self.rounds.free.leak,
                &mut iterate.work,
            );
            let unchanged =
                dual.scale >= local.scale * (1.0 - 1e-14) || loss_gap.is_infinite() && !self.rounds.orthogonal;
            self.gap =
                bounded(if unchanged { loss_gap } else { iterate.loss_gap(dual.scale, loss) } + dual.slack, objective);
            if self.gap > aim && !exhausted {
                let violators = self.screen.violators(iterate);
                if self.working.extend(iterate, violators)? {
                    self.rounds.follow(iterate);
                    self.record = (f64::INFINITY, f64::INFINITY, 0);
                    return Ok(None);
                }
                if !hopeless {
                    self.rounds.caution *= 0.1;
                    return Ok(None);
                }
            }
        }
        let rounding = iterate.model.gram_rounding(&iterate.theta);
        if iterate.predictor.is_none() && iterate.model.gram().is_some() {
            self.gap = self.gap.max(rounding);
        } else if iterate.is_blurred(objective) {
            self.gap = objective;
        }
        Ok(Some(
            match self.gap
                <= self.tolerance * objective + 32.0 * iterate.rounding + (8.0 * rounding).min(1e-9 * objective)
            {
                true => Termination::Converged,
                false if exhausted => Termination::IterationLimit,
                false => Termination::Stalled,
            },
        ))
    }

    fn improve(&mut self, iterate: &mut Iterate) -> Result<()> {
        if iterate.predictor.is_some() {
            let (model, support) = (&iterate.model, self.rounds.clusters() as f64);
            let share = if model.has_gram() { 1.0 } else { support / model.features.len().max(1) as f64 };
            let cost = model.costs.pass + model.costs.gram * share * share + 0.01 * support.powi(3);
            let reweight = self.debt + 2.0 * model.costs.pass + 2e4 >= cost;
            self.debt = if reweight { 0.0 } else { self.debt };
            iterate.linearise(reweight)?;
        } else if self.working.forget_gradient() {
            iterate.model.complete(&iterate.theta);
        }
        self.rounds.minimise(iterate, self.aim, self.tolerance)
    }
}
