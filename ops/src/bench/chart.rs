//! The rates as a bar chart in SVG, readable on a light and on a dark page.

use super::case::{System, name_of};
use super::report::Report;

const ROW_HEIGHT: usize = 20;
const BAR_START: f64 = 220.0;
const LONGEST_BAR: f64 = 440.0;

pub fn draw(report: &Report) -> String {
    // Another build is no baseline: its bar would mean nothing to a reader of the chart.
    let shown = || report.results.iter().filter(|row| row.system != System::OtherBuild);
    let is_compared = |workload: &str| shown().filter(|row| row.workload == workload).count() > 1;
    let rows = shown().filter(|row| is_compared(&row.workload));
    let bars: Vec<_> = rows.filter_map(|row| Some((row, *row.summary.get("events_per_s")?))).collect();
    let greatest = bars.iter().map(|&(_, rate)| rate).fold(1.0, f64::max);
    let (mut shapes, mut y, mut workload) = (String::new(), ROW_HEIGHT, "");
    for (row, rate) in bars {
        y += ROW_HEIGHT;
        if row.workload != workload {
            (workload, y) = (&row.workload, y + ROW_HEIGHT / 2);
            shapes += &format!("<text x=\"12\" y=\"{y}\" font-weight=\"bold\">{workload}</text>\n");
        }
        let (width, colour) =
            (rate / greatest * LONGEST_BAR, if row.system.is_ours() { "#d6336c" } else { "#9aa4b0" });
        shapes += &format!(
            "<text x=\"{:.0}\" y=\"{y}\" text-anchor=\"end\">{}</text>\
             <rect x=\"{BAR_START}\" y=\"{}\" width=\"{width:.1}\" height=\"14\" fill=\"{colour}\"/>\
             <text x=\"{:.0}\" y=\"{y}\">{rate:.0}</text>\n",
            BAR_START - 8.0,
            name_of(row.system),
            y - 12,
            BAR_START + width + 6.0,
        );
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"720\" height=\"{}\" font-family=\"sans-serif\" \
         font-size=\"13\" fill=\"#1f2933\" role=\"img\">\n<rect width=\"100%\" height=\"100%\" rx=\"6\" fill=\"#fff\"/>\n\
         <text x=\"12\" y=\"24\">Events or reads a second. Longer is better.</text>\n{shapes}</svg>\n",
        y + ROW_HEIGHT
    )
}
