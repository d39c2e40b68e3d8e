//! A design, a loss and a penalty, and the way from them to a solver.

use std::sync::Arc;

use crate::design::{Matrix, Normalization, normalise};
use crate::error::{Error, Result, check_length, check_memory, check_strength};
use crate::fit::{Fit, Preprocessing, Shared};
use crate::linalg::{Monitor, Runtime, dot};
use crate::loss::Loss;
use crate::path::{Grid, Path};
use crate::penalty::{Groups, Layout, Penalty, Pilot, Strength};
use crate::solver::{Auto, Solver, Task};

/// Minimise the weighted mean loss at `intercept + offset + X~ theta`, plus the penalty at `theta`, where `X~` is the
/// normalised design. The intercept is free.
pub struct Problem<'a> {
    x: &'a dyn Matrix,
    loss: Box<dyn Loss + 'a>,
    penalty: Box<dyn Penalty + 'a>,
    groups: Option<&'a Groups>,
    unpenalized: &'a [usize],
    normalization: Normalization,
    unscaled: &'a [usize],
    degrees_of_freedom: bool,
    threads: Option<usize>,
    monitor: Option<&'a dyn Monitor>,
}

/// A [`Problem`] whose loss and penalty are chosen at run time: give [`Problem::new`] a `Box<dyn Loss>` and a
/// `Box<dyn Penalty>`. It is the same type, since solvers reach both through one virtual call per vector anyway.
pub type RuntimeProblem<'a> = Problem<'a>;

impl<'a, L: Loss + 'a> From<L> for Box<dyn Loss + 'a> {
    fn from(loss: L) -> Self {
        Box::new(loss)
    }
}

impl<'a, P: Penalty + 'a> From<P> for Box<dyn Penalty + 'a> {
    fn from(penalty: P) -> Self {
        Box::new(penalty)
    }
}

impl<'a> Problem<'a> {
    /// Nothing is checked or computed until it is asked for.
    pub fn new(
        x: &'a dyn Matrix,
        loss: impl Into<Box<dyn Loss + 'a>>,
        penalty: impl Into<Box<dyn Penalty + 'a>>,
    ) -> Self {
        let (loss, penalty, normalization) = (loss.into(), penalty.into(), Normalization::Auto);
        Self {
            x,
            loss,
            penalty,
            groups: None,
            unpenalized: &[],
            normalization,
            unscaled: &[],
            degrees_of_freedom: true,
            threads: None,
            monitor: None,
        }
    }

    /// Group penalties need groups. Fusion penalties and SLOPE then act within each group.
    pub fn groups(self, groups: impl Into<Option<&'a Groups>>) -> Self {
        Self { groups: groups.into(), ..self }
    }

    /// Leaves columns out of the penalty.
    pub fn unpenalized(self, unpenalized: &'a [usize]) -> Self {
        Self { unpenalized, ..self }
    }

    /// By default [`Normalization::Auto`].
    pub fn normalization(self, normalization: Normalization) -> Self {
        Self { normalization, ..self }
    }

    /// Columns that automatic normalisation does not scale, such as the indicators of a factor's levels.
    pub fn unscaled(self, unscaled: &'a [usize]) -> Self {
        Self { unscaled, ..self }
    }

    /// Whether fits count their degrees of freedom, which is the default, or report NaN. Under a ridge the count can
    /// cost more than the fit.
    pub fn degrees_of_freedom(self, degrees_of_freedom: bool) -> Self {
        Self { degrees_of_freedom, ..self }
    }

    /// By default [`crate::default_threads`]. Results repeat bit for bit at a given number.
    pub fn threads(self, threads: impl Into<Option<usize>>) -> Self {
        Self { threads: threads.into(), ..self }
    }

    /// Lets `monitor` follow and interrupt each fit.
    pub fn monitor(self, monitor: &'a dyn Monitor) -> Self {
        Self { monitor: Some(monitor), ..self }
    }

    /// Checks every argument, as any fit does.
    pub fn validate(&self) -> Result<()> {
        let storage = self.x.storage()?;
        self.layout(storage.shape())?.bind(&*self.penalty, None)?;
        storage.validate()
    }

    /// Fits with [`Auto`].
    pub fn fit(&self) -> Result<Fit> {
        self.fit_with(&Auto::new())
    }

    /// Fits at the penalty's own strength.
    pub fn fit_with(&self, solver: &dyn Solver) -> Result<Fit> {
        Ok(self.fit_path_with(&Grid::Own, solver)?.fit(0))
    }

    /// The least strength that zeroes every penalised coefficient, or with no `l1` that fuses them all. Infinite for
    /// a pure ridge.
    pub fn lambda_max(&self) -> Result<f64> {
        self.with_task(|task, _| Ok(Auto::new().start(&task, 1)?.reach()?.lambda_max))
    }

    /// The strengths of `grid` for this problem.
    pub fn strengths(&self, grid: &Grid) -> Result<Vec<f64>> {
        grid.validate()?;
        self.with_task(|task, _| grid.strengths(&task, self.penalty.strength(), &mut *Auto::new().start(&task, 1)?))
    }

    /// Fits a path with [`Auto`].
    pub fn fit_path(&self, grid: &Grid) -> Result<Path> {
        self.fit_path_with(grid, &Auto::new())
    }

    /// Fits every strength of `grid`, from the strongest down, each from the solution before it.
    pub fn fit_path_with(&self, grid: &Grid, solver: &dyn Solver) -> Result<Path> {
        grid.validate()?;
        self.with_task(|task, layout| {
            let mut session = solver.start(&task, grid.len())?;
            let strengths = grid.strengths(&task, self.penalty.strength(), &mut *session)?;
            let points = Path::solve(&task, &layout, &strengths, session)?;
            let preprocessing = Preprocessing::new(&task, layout.width, self.normalization);
            let needs_offset = self.loss.observations().offset.is_some();
            Ok(Path::new(
                strengths,
                points,
                Arc::new(Shared { layout, penalty: task.penalty, preprocessing, needs_offset }),
            ))
        })
    }

    fn layout(&self, (rows, columns): (usize, usize)) -> Result<Layout> {
        if rows == 0 || columns == 0 {
            return Err(Error::invalid("x", format!("is empty: it has {rows} rows and {columns} columns")));
        }
        check_length("y", self.loss.observations().y.len(), rows)?;
        self.loss.validate()?;
        if let Strength::Fixed(strength) = self.penalty.strength() {
            check_strength("lambda1", strength)?;
        }
        if self.threads == Some(0) {
            return Err(Error::invalid("n_threads", "must be at least 1"));
        }
        check_memory("the solver's vectors", (if self.loss.is_quadratic() { 6 } else { 14 }) * rows + 40 * columns)?;
        Layout::new(columns, self.groups, self.unpenalized)
    }

    fn with_task<T>(&self, job: impl FnOnce(Task, Layout) -> Result<T>) -> Result<T> {
        let (storage, runtime) = (self.x.storage()?, Runtime::new(self.threads, self.monitor));
        let layout = self.layout(storage.shape())?;
        let (penalty, observations) = (layout.bind(&*self.penalty, None)?, self.loss.observations());
        let (weights, columns) = (observations.shares(), (0..layout.len).map(|k| layout.column(k)));
        let mut unscaled = self.unscaled.to_vec();
        unscaled.sort_unstable();
        let scaled =
            |column: usize| self.normalization == Normalization::Auto && unscaled.binary_search(&column).is_err();
        let features = normalise(&*storage, columns, &weights, observations.fit_intercept, scaled, &runtime)?;
        let mut task = Task::new((&*storage, features), (&*self.loss, weights), penalty, &runtime)?;
        self.adapt(&mut task, &layout)?;
        task.counts_freedom = self.degrees_of_freedom;
        job(task, layout)
    }

    /// Gives an adaptive penalty its initial estimate, and binds it again.
    fn adapt(&self, task: &mut Task, layout: &Layout) -> Result<()> {
        let Some(flavor) = self.penalty.flavor() else { return Ok(()) };
        flavor.validate()?;
        let mut theta = vec![0.0; layout.len];
        if let Some(initial) = &flavor.initial {
            check_length("initial", initial.len(), layout.width)?;
            theta = layout.gather(initial).zip(&task.features).map(|(value, feature)| value / feature.unit()).collect();
        } else {
            let mut session = Auto::new().start(task, 1)?;
            let strengths = Grid::default().strengths(task, Strength::Auto, &mut *session)?;
            session.solve(strengths[strengths.len() - 1])?.theta.into_iter().for_each(|(k, value)| theta[k] = value);
        }
        let weights = &task.weights;
        let fitted_norm = |range: std::ops::Range<usize>| {
            if range.len() == 1 || theta[range.clone()].iter().all(|&value| value == 0.0) {
                return theta[range.start].abs() * task.features[range.start].curvature.sqrt();
            }
            let mut fitted = vec![0.0; weights.len()];
            task.storage.multiply(&task.features[range.clone()], &theta[range], &mut fitted, task.runtime);
            fitted.iter().zip(weights).map(|(value, weight)| weight * value * value).sum::<f64>().sqrt()
        };
        let y = self.loss.observations().y;
        let mean = dot(weights, y);
        let spread = y.iter().zip(weights).map(|(y, weight)| weight * (y - mean).powi(2)).sum::<f64>().sqrt();
        let unit = if self.loss.is_quadratic() && spread > 0.0 { spread } else { 1.0 };
        task.penalty = layout.bind(&*self.penalty, Some(&Pilot { theta: &theta, fitted_norm: &fitted_norm, unit }))?;
        task.runtime.check()
    }
}
