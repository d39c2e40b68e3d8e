//! Degrees of freedom.

use super::Task;
use super::certificate::free_face;
use super::irls::Iterate;
use super::model::Model;
use crate::error::Result;
use crate::linalg::{Cholesky, Spectrum, Table, update};
use crate::penalty::{Face, Workspace};

/// The largest matrix that is inverted for the trace of a ridge's hat matrix.
const LARGEST: usize = 2000;

/// Counts the nonzero clusters, less what the penalty's curvature holds back.
///
/// A ridge's share is the exact trace where the clusters or the rows number at most [`LARGEST`], and otherwise treats
/// the columns as orthogonal. A group norm's share is exact for orthonormal groups (Yuan and Lin 2006).
pub(super) struct Freedom {
    /// Free directions that move no fitted value, such as a common shift of all levels of a factor.
    idle: usize,
    /// The rows that the coefficients can fit.
    rank: usize,
    hat: Option<Box<Hat>>,
}

impl Freedom {
    pub(super) fn new(task: &Task) -> Result<Self> {
        let (free, mut idle) = (free_face(&*task.penalty, task.features.len(), &mut Workspace::default()), 0);
        for members in (0..free.len()).map(|k| free.members(k)) {
            let features = || members.iter().map(|member| task.features[member.0]);
            let mut curvature = task.features[members[0].0].curvature;
            if members.len() > 1 {
                let (all, mut image) = (features().collect::<Vec<_>>(), vec![0.0; task.weights.len()]);
                task.storage.multiply(&all, &vec![1.0; members.len()], &mut image, task.runtime);
                curvature = image.iter().zip(&task.weights).map(|(x, weight)| weight * x * x).sum();
            }
            idle += usize::from(curvature <= 1e-20 * features().map(|feature| feature.curvature).sum::<f64>());
        }
        task.runtime.check().map(|()| Self { idle, rank: task.rows() - usize::from(task.intercept), hat: None })
    }

    pub(super) fn of(&mut self, iterate: &mut Iterate) -> Result<f64> {
        if !iterate.model.task.counts_freedom {
            return Ok(f64::NAN);
        }
        let mut face = Face::default();
        iterate.penalty.face(&iterate.theta, None, iterate.strength, &mut iterate.work, &mut face);
        if !iterate.penalty.traits().faceted {
            return Ok(iterate.theta.iter().filter(|&&value| value != 0.0).count().min(self.rank) as f64);
        }
        let (size, ridged) = (face.len() as f64, face.clusters.iter().any(|cluster| cluster.ridge > 0.0));
        let (bends, mut freedom) = (std::mem::take(&mut face.bends), size);
        if ridged {
            iterate.linearise(true)?;
            freedom = self.ridge_trace(&iterate.model, &face, iterate.strength)?;
        }
        let model = &iterate.model;
        let held = |bend: &crate::penalty::Bend| {
            let columns = bend.clusters.clone().map(|k| face.members(k)[0].0);
            let count = bend.clusters.len() as f64;
            (count - 1.0) * bend.curvature / (bend.curvature + model.trace(columns) / count)
        };
        freedom *= 1.0 - bends.iter().map(held).sum::<f64>() / size.max(1.0);
        Ok((freedom - self.idle as f64).clamp(0.0, self.rank as f64))
    }

    fn ridge_trace(&mut self, model: &Model, face: &Face, strength: f64) -> Result<f64> {
        let trace = |k: usize| model.trace(face.members(k).iter().map(|member| member.0));
        let orthogonal = || (0..face.len()).map(|k| trace(k) / (trace(k) + face.clusters[k].ridge)).sum();
        let size = face.len().min(model.weights.len());
        if size > LARGEST {
            return Ok(orthogonal());
        }
        let key = (model.epoch, face.columns().map(|j| model.features[j].index).collect());
        let reusable = |hat: &Hat| hat.key == key && face.clusters.iter().all(|k| k.ridge > 0.0);
        let mut hat = match self.hat.take().filter(|hat| reusable(hat)) {
            Some(hat) => hat,
            None => {
                let scale = |k: usize| (strength / face.clusters[k].ridge.max(1e-9 * trace(k))).sqrt();
                let product = if size == face.len() { inner_product } else { outer_product };
                let matrix = product(model, face, &(0..face.len()).map(scale).collect::<Vec<_>>())?;
                Box::new(Hat { key, matrix, uses: 0, eigenvalues: None })
            }
        };
        let cost = if hat.eigenvalues.is_none() { 0.1 * (size as f64).powi(3) } else { 0.0 };
        let found;
        (found, self.hat) = model.task.runtime.aside(cost, move || (hat.trace(strength), Some(hat)))?;
        Ok(found?.unwrap_or_else(orthogonal))
    }
}

/// The smaller of the two products of the clusters' columns, scaled so that the ridge on each is the strength.
struct Hat {
    /// The model's epoch and the columns.
    key: (usize, Vec<usize>),
    matrix: Table,
    uses: usize,
    eigenvalues: Option<Vec<f64>>,
}

impl Hat {
    /// By a factor, until so many have been needed that the eigenvalues are the cheaper.
    fn trace(&mut self, strength: f64) -> Result<Option<f64>> {
        self.uses += 1;
        if self.uses == 6 {
            self.eigenvalues = Spectrum::of(&self.matrix).map(|spectrum| spectrum.values);
        }
        if let Some(values) = &self.eigenvalues {
            return Ok(Some(values.iter().map(|value| value / (value + strength)).sum()));
        }
        let (mut system, mut cholesky, size) = (self.matrix.clone(), Cholesky::default(), self.matrix.rows());
        (0..size).for_each(|i| system.column_mut(i)[i] += strength);
        Ok(if cholesky.append(system)? { Some(size as f64 - strength * cholesky.inverse_trace()?) } else { None })
    }
}

/// `Z' Z`, where column `k` of `Z` is that of cluster `k`, times `scales[k]` and the root weights.
fn inner_product(model: &Model, face: &Face, scales: &[f64]) -> Result<Table> {
    let mut inner = model.cross(face, &(0..face.len()).collect::<Vec<_>>(), 0)?;
    for (k, &scale) in scales.iter().enumerate() {
        update(inner.column_mut(k), scales, move |entry, other| entry * scale * other);
    }
    Ok(inner)
}

/// The lower triangle of `Z Z'`.
fn outer_product(model: &Model, face: &Face, scales: &[f64]) -> Result<Table> {
    let (Task { storage, runtime, .. }, n) = (model.task, model.weights.len());
    let (mut outer, mut panel) = (Table::zeros(n, n)?, Table::zeros(n, 128)?);
    let roots: Vec<f64> = model.weights.iter().map(|weight| weight.sqrt()).collect();
    for start in (0..face.len()).step_by(128) {
        let count = 128.min(face.len() - start);
        for k in 0..count {
            let (features, signs): (Vec<_>, Vec<_>) =
                face.members(start + k).iter().map(|&(j, sign)| (model.features[j], sign)).unzip();
            let scale = scales[start + k];
            storage.multiply(&features, &signs, panel.column_mut(k), runtime);
            update(panel.column_mut(k), &roots, move |x, root| scale * root * x);
        }
        outer.add_gram(panel.view().subcols(0, count).transpose());
        runtime.check()?;
    }
    Ok(outer)
}
