//! Charts as SVG. They carry their own colours and background, so they also stand alone.

use super::figures::whole;
use super::html::escape;
use crate::run::Sweep;
use crate::{Mode, TaskResult};

const INK: &str = "#1f2328";
const FAINT: &str = "#59636e";
const GRID: &str = "#e1e5ea";
const LOSS: &str = "#b42318";

/// Told apart with any kind of colour vision.
fn colour(mode: Mode) -> &'static str {
    match mode {
        Mode::Direct => "#6e7781",
        Mode::Search => "#e69f00",
        Mode::Code => "#0072b2",
        Mode::SearchCode => "#56b4e9",
    }
}

struct Svg(String);

/// Maps values to positions logarithmically.
struct Scale {
    values: [f64; 2],
    positions: [f64; 2],
}

impl Svg {
    fn new(width: f64, height: f64, title: &str) -> Self {
        let mut svg = Self(format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" role=\"img\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
             font-family=\"system-ui, sans-serif\" font-size=\"11\">\n<title>{}</title>\n",
            escape(title)
        ));
        svg.rect([0.0, 0.0], [width, height], "#fff");
        svg.0 += &format!(
            "<text x=\"12\" y=\"22\" font-size=\"14\" font-weight=\"600\" fill=\"{INK}\">{}</text>\n",
            escape(title)
        );
        svg
    }

    fn rect(&mut self, [x, y]: [f64; 2], [width, height]: [f64; 2], fill: &str) {
        self.0 += &format!(
            "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\" fill=\"{fill}\"/>\n"
        );
    }

    fn text(&mut self, [x, y]: [f64; 2], anchor: &str, fill: &str, text: &str) {
        self.0 += &format!(
            "<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\" fill=\"{fill}\">{}</text>\n",
            escape(text)
        );
    }

    fn line(&mut self, points: &[[f64; 2]], stroke: &str, width: f64) {
        let points = points
            .iter()
            .map(|[x, y]| format!("{x:.1},{y:.1}"))
            .collect::<Vec<_>>()
            .join(" ");
        self.0 += &format!(
            "<polyline points=\"{points}\" fill=\"none\" stroke=\"{stroke}\" stroke-width=\"{width}\"/>\n"
        );
    }

    fn legend(&mut self, [mut x, y]: [f64; 2], modes: &[Mode]) {
        for mode in modes {
            self.rect([x, y - 9.0], [10.0, 10.0], colour(*mode));
            self.text([x + 14.0, y], "start", INK, mode.name());
            x += 70.0;
        }
    }

    fn finish(self) -> String {
        self.0 + "</svg>\n"
    }
}

impl Scale {
    /// Spans `values`, with `margin` as a factor of room at each end.
    fn new(values: impl Iterator<Item = f64>, margin: f64, positions: [f64; 2]) -> Self {
        let [low, high] = values.fold([f64::MAX, 0.0], |[low, high], value| {
            [value.min(low), value.max(high)]
        });
        Self {
            values: [low / margin, high * margin],
            positions,
        }
    }

    fn at(&self, value: f64) -> f64 {
        let ([low, high], [start, end]) = (self.values, self.positions);
        start + (end - start) * (value / low).ln() / (high / low).ln()
    }

    /// Powers of ten and three times each.
    fn ticks(&self) -> impl Iterator<Item = f64> {
        let ticks = (-6..10).flat_map(|power| [1.0, 3.0].map(|digit| digit * 10f64.powi(power)));
        ticks.filter(|tick| (self.values[0]..=self.values[1]).contains(tick))
    }
}

/// Bars either side of the baseline. The scale makes half the tokens as long as twice the tokens.
pub(super) fn savings(tasks: &[TaskResult], model: Option<&str>) -> String {
    const BAR: f64 = 11.0;
    let modes: Vec<Mode> = tasks
        .iter()
        .take(1)
        .flat_map(|task| task.modes.keys().skip(1).copied())
        .collect();
    let (width, top, row) = (820.0, 84.0, BAR * modes.len().max(2) as f64 + 8.0);
    let bottom = top + row * tasks.len() as f64;
    let mut svg = Svg::new(
        width,
        bottom + 26.0,
        "Tokens for a whole task, against direct tool calls",
    );
    let source = model.map_or("Scripted model, o200k tokenizer".into(), |model| {
        format!("Reported by {model}")
    });
    svg.text(
        [12.0, 40.0],
        "start",
        FAINT,
        &format!("{source}. Input and output of every turn; logarithmic scale."),
    );
    svg.legend([width - 240.0, 22.0], &modes);

    let ratios = tasks.iter().flat_map(|task| {
        task.modes
            .values()
            .filter_map(|result| Some(1.0 - result.saving?))
    });
    let scale = Scale::new(ratios.chain([0.5, 2.0]), 1.7, [230.0, width - 12.0]);
    let centre = scale.at(1.0);
    for (index, task) in tasks.iter().enumerate() {
        let y = top + row * index as f64;
        svg.line(&[[12.0, y], [width - 12.0, y]], GRID, 1.0);
        let name: String = task.name.chars().take(22).collect();
        svg.text([12.0, y + row / 2.0 + 4.0], "start", INK, &name);
        svg.text(
            [215.0, y + row / 2.0 + 4.0],
            "end",
            FAINT,
            &whole(task.modes[&Mode::Direct].usage.tokens()),
        );
    }
    for tick in scale.ticks() {
        let x = scale.at(tick);
        svg.line(
            &[[x, top], [x, bottom]],
            if tick == 1.0 { INK } else { GRID },
            1.0,
        );
        svg.text(
            [x, bottom + 16.0],
            "middle",
            FAINT,
            &format!("{}×", (tick * 1e6).round() / 1e6),
        );
    }
    svg.text([215.0, top - 8.0], "end", FAINT, "direct, tokens");
    svg.text([centre - 8.0, top - 8.0], "end", INK, "← fewer tokens");
    svg.text([centre + 8.0, top - 8.0], "start", LOSS, "more tokens →");
    for (index, task) in tasks.iter().enumerate() {
        for (place, mode) in modes.iter().enumerate() {
            let y = top + row * index as f64 + 4.0 + BAR * place as f64;
            let Some(saving) = task.modes[mode].saving else {
                svg.text(
                    [centre + 4.0, y + 9.0],
                    "start",
                    LOSS,
                    &format!("{mode}: no right answer to compare"),
                );
                continue;
            };
            let end = scale.at(1.0 - saving);
            svg.rect(
                [end.min(centre), y],
                [(end - centre).abs(), BAR - 1.5],
                colour(*mode),
            );
            let (x, anchor, fill) = if saving > 0.0 {
                (end - 4.0, "end", INK)
            } else {
                (end + 4.0, "start", LOSS)
            };
            svg.text(
                [x, y + 9.0],
                anchor,
                fill,
                &format!("{:+.0}%", -saving * 100.0),
            );
        }
    }
    svg.finish()
}

pub(super) fn break_even(sweep: &Sweep, unit: &str) -> String {
    let ([left, right], [bottom, top]) = ([62.0, 476.0], [290.0, 56.0]);
    let mut svg = Svg::new(496.0, 330.0, &format!("Tokens by {unit}"));
    svg.legend([350.0, 22.0], &[Mode::Direct, sweep.mode]);
    let x = Scale::new(
        sweep.points.iter().map(|point| point.size),
        1.1,
        [left, right],
    );
    let y = Scale::new(
        sweep
            .points
            .iter()
            .flat_map(|point| [point.direct.tokens(), point.with_mode.tokens()]),
        1.3,
        [bottom, top],
    );
    for tick in x.ticks() {
        svg.line(&[[x.at(tick), top], [x.at(tick), bottom]], GRID, 1.0);
        svg.text([x.at(tick), bottom + 15.0], "middle", FAINT, &whole(tick));
    }
    for tick in y.ticks() {
        svg.line(&[[left, y.at(tick)], [right, y.at(tick)]], GRID, 1.0);
        svg.text([left - 6.0, y.at(tick) + 4.0], "end", FAINT, &whole(tick));
    }
    svg.text([(left + right) / 2.0, bottom + 32.0], "middle", FAINT, unit);
    if let Some(size) = sweep.fewer_tokens_from {
        svg.line(&[[x.at(size), top - 4.0], [x.at(size), bottom]], INK, 1.0);
        svg.text(
            [x.at(size), top - 8.0],
            "middle",
            INK,
            &format!("break-even: {}", whole(size)),
        );
    }
    for mode in [Mode::Direct, sweep.mode] {
        let usages = sweep.points.iter().map(|point| {
            (
                point.size,
                if mode == Mode::Direct {
                    point.direct
                } else {
                    point.with_mode
                },
            )
        });
        let points: Vec<_> = usages
            .map(|(size, usage)| [x.at(size), y.at(usage.tokens())])
            .collect();
        svg.line(&points, colour(mode), 2.0);
        points
            .iter()
            .for_each(|[x, y]| svg.rect([x - 2.5, y - 2.5], [5.0, 5.0], colour(mode)));
    }
    svg.finish()
}

pub(super) fn bars(title: &str, values: &[(&str, u64)]) -> String {
    let mut svg = Svg::new(640.0, 44.0 + 22.0 * values.len() as f64, title);
    let largest = values
        .iter()
        .map(|(_, value)| *value)
        .max()
        .unwrap_or(0)
        .max(1) as f64;
    for (index, (label, value)) in values.iter().enumerate() {
        let (y, length) = (38.0 + 22.0 * index as f64, 430.0 * *value as f64 / largest);
        svg.text([112.0, y + 12.0], "end", INK, label);
        svg.rect(
            [120.0, y],
            [length, 16.0],
            colour(label.parse().unwrap_or(Mode::Code)),
        );
        svg.text(
            [126.0 + length, y + 12.0],
            "start",
            INK,
            &whole(*value as f64),
        );
    }
    svg.finish()
}
