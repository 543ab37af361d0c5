#!/usr/bin/env bash
# Draws the README's timeline from the sample capture's calls: docs/timeline.sh > docs/timeline.svg
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../testdata/etm"

trace show calls --symfs . --depth 8 --min-duration 1us -F time,kind,depth,function | awk '
    NR == 1 { start = $1 }
    $2 == "call" { entered[$3] = $1 - start }
    $2 == "return" && $3 > 0 { n++; from[n] = entered[$3]; end = to[n] = $1 - start; depth[n] = $3; name[n] = $4 }
    END {
        print "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 900 150\" font-family=\"sans-serif\" font-size=\"11\">"
        print "<rect width=\"900\" height=\"150\" fill=\"#fff\"/>"
        for (ns = 0; ns < end; ns += 50000)
            printf "<text x=\"%.1f\" y=\"12\" fill=\"#666\">| %d µs</text>\n", 900 * ns / end, ns / 1000
        for (i = 1; i <= n; i++) {
            if (!(name[i] in hue)) hue[name[i]] = 47 * functions++ % 360
            x = 900 * from[i] / end; width = 900 * to[i] / end - x; y = 18 * depth[i] + 2
            printf "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"17\" fill=\"hsl(%d,60%%,75%%)\" stroke=\"#fff\" stroke-width=\".5\"/>\n", x, y, width, hue[name[i]]
            if (width > 6 * length(name[i])) printf "<text x=\"%.1f\" y=\"%d\">%s</text>\n", x + 3, y + 12, name[i]
        }
        print "</svg>"
    }'
