//! Draws the manager's memory, and the time to deliver, against the number of pairs.

use std::path::Path;

use plotters::prelude::*;

const COLOURS: [RGBColor; 3] = [RGBColor(213, 94, 0), RGBColor(0, 114, 178), RGBColor(0, 158, 115)];
const FONT: (&str, u32) = ("sans-serif", 16);

#[derive(Clone, Copy)]
pub struct Point {
    pub pairs: f64,
    pub resident_mib: f64,
    /// Spent on all pairs so far.
    pub seconds: f64,
}

pub struct Curve {
    pub members: usize,
    pub points: Vec<Point>,
}

pub fn draw(path: &Path, curves: &[Curve]) {
    let picture = SVGBackend::new(path, (900, 340)).into_drawing_area();
    picture.fill(&WHITE).unwrap();
    let titles = ["Manager's resident memory, MiB", "Time to deliver, seconds"];
    let values: [fn(&Point) -> f64; 2] = [|point| point.resident_mib, |point| point.seconds];
    let most = |value: fn(&Point) -> f64| curves.iter().flat_map(|it| &it.points).map(value).fold(0.0, f64::max) * 1.05;
    for ((panel, title), value) in picture.split_evenly((1, 2)).iter().zip(titles).zip(values) {
        let mut chart = ChartBuilder::on(panel);
        chart.caption(title, ("sans-serif", 20)).margin(16).x_label_area_size(44).y_label_area_size(44);
        let mut chart = chart.build_cartesian_2d(0.0..most(|point| point.pairs / 1000.0), 0.0..most(value)).unwrap();
        let whole = |number: &f64| format!("{number:.0}");
        let mut mesh = chart.configure_mesh();
        mesh.x_desc("thousands of pairs").x_labels(6).y_labels(6).max_light_lines(0).label_style(FONT);
        mesh.x_label_formatter(&whole).y_label_formatter(&whole).draw().unwrap();
        for (Curve { members, points }, colour) in curves.iter().zip(COLOURS.into_iter().cycle()) {
            let line = LineSeries::new(points.iter().map(|it| (it.pairs / 1000.0, value(it))), colour.stroke_width(2));
            let key = move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(2));
            chart.draw_series(line.point_size(2)).unwrap().label(format!("{members} simulated members")).legend(key);
        }
        chart.configure_series_labels().position(SeriesLabelPosition::LowerRight).label_font(FONT).draw().unwrap();
    }
    picture.present().unwrap();
}
