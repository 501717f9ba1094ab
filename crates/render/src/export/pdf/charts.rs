//! Draws a sheet's charts. Their bars come in thousandths of the room that they have.

use super::fonts::TextStyle;
use super::layout::{ALLOCATED, BODY, FAINT, GUTTER, INK, Layout, MARGIN, PAD, SMALL, STRONG, WIDTH, colour};
use crate::sheet::{Bar, Bridge, Days, Tone};

const BRIDGE_TITLE_HEIGHT: i64 = 1800;
const BRIDGE_ROW_HEIGHT: i64 = 1500;
const BRIDGE_BAR_HEIGHT: i64 = 1100;
const PLOT_HEIGHT: i64 = 10_000;
const RESERVED_LINE_HEIGHT: i64 = 130;

fn text_style(bar: &Bar) -> TextStyle {
    if matches!(bar.tone, Tone::Total | Tone::Active) { STRONG } else { BODY }
}

impl Layout<'_> {
    /// Draws `bridges` side by side.
    pub(super) fn bridges(&mut self, bridges: &[&Bridge]) {
        let step = (WIDTH + 2 * GUTTER) / bridges.len() as i64;
        let row_count = bridges.iter().map(|bridge| bridge.bars.len()).max().unwrap_or(0) as i64;
        let height = BRIDGE_TITLE_HEIGHT + BRIDGE_ROW_HEIGHT * row_count;
        self.reserve(height);
        for (index, bridge) in (0..).zip(bridges) {
            let left = MARGIN + index * step;
            self.bridge(bridge, left, left + step - 2 * GUTTER);
        }
        self.y += height + 2 * GUTTER;
    }

    /// The labels go on the left and the figures on the right. The bars get the room between them.
    fn bridge(&mut self, bridge: &Bridge, left: i64, right: i64) {
        let column_width = |text_of: fn(&Bar) -> &str| {
            let widths = bridge.bars.iter().map(|bar| self.ruler.width(text_of(bar), text_style(bar)));
            widths.max().unwrap_or(0) + 2 * PAD
        };
        let bars_left = left + column_width(|bar| bar.label);
        let room = (right - column_width(|bar| &bar.figure) - bars_left).max(0);

        self.write(&bridge.title, left, self.y, STRONG, INK);
        for (row, bar) in (0..).zip(&bridge.bars) {
            let y = self.y + BRIDGE_TITLE_HEIGHT + row * BRIDGE_ROW_HEIGHT;
            let x = bars_left + room * bar.start / 1000;
            self.write(bar.label, left, y, text_style(bar), INK);
            self.fill(x, y, room * bar.length / 1000, BRIDGE_BAR_HEIGHT, colour(bar.tone));
            self.write_before(&bar.figure, right, y, text_style(bar), INK);
        }
    }

    pub(super) fn days(&mut self, chart: &Days) {
        // The first few days of a month are no wider than those of a whole one.
        let step = WIDTH / chart.days.len().max(28) as i64;
        self.reserve(PLOT_HEIGHT + 4600);
        self.write(Days::TITLE, MARGIN, self.y, STRONG, INK);
        self.days_legend(chart.has_reservations());
        self.write(&chart.top, MARGIN, self.y + 1600, SMALL, FAINT);

        let base = self.y + 2700 + PLOT_HEIGHT;
        self.rule(base - PLOT_HEIGHT);
        self.rule(base);
        for (index, (day, hours)) in (0..).zip(&chart.days) {
            let x = MARGIN + index * step;
            let [reserved, allocated, active] = hours.map(|thousandths| thousandths * PLOT_HEIGHT / 1000);
            self.fill(x + step / 10, base - allocated, step * 8 / 10, allocated, ALLOCATED);
            self.fill(x + step * 3 / 10, base - active, step * 4 / 10, active, colour(Tone::Active));
            if chart.has_reservations() {
                self.fill(
                    x,
                    base - reserved - RESERVED_LINE_HEIGHT / 2,
                    step + 20,
                    RESERVED_LINE_HEIGHT,
                    INK,
                );
            }

            let label_left = x + (step - self.ruler.width(day, SMALL)) / 2;
            self.write(day, label_left, base + PAD, SMALL, FAINT);
        }
        self.y = base + 2000;
    }

    fn days_legend(&mut self, has_reservations: bool) {
        let keys = [
            ("Reserved", 1200, RESERVED_LINE_HEIGHT, INK),
            ("Allocated", 1200, 800, ALLOCATED),
            ("Active", 600, 800, colour(Tone::Active)),
        ];
        for (index, (label, width, height, colour)) in (0..).zip(keys).skip(usize::from(!has_reservations)) {
            let x = MARGIN + WIDTH - 17_000 + index * 6400;
            self.fill(x + 1200 - width, self.y + 500 - height / 2, width, height, colour);
            self.write(label, x + 1600, self.y, SMALL, FAINT);
        }
    }
}
