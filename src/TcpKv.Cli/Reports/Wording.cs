using System.Globalization;

namespace TcpKv.Cli.Reports;

/// <summary>How numbers and lists are written: the same in every report, and in every locale.</summary>
internal static class Wording
{
    /// <summary>Three significant digits, or all the whole ones.</summary>
    public static string Number(double value) => value.ToString(
        Math.Abs(value) switch
        {
            _ when value == Math.Round(value) => "N0",
            >= 99.95 => "N0",
            >= 9.995 => "N1",
            >= 0.9995 => "N2",
            >= 0.1 => "N3",
            >= 0.01 => "N4",
            _ => "0.00000#",
        },
        CultureInfo.InvariantCulture);

    /// <summary>A number short enough for an axis, such as 250k.</summary>
    public static string Compact(double value) => Math.Abs(value) switch
    {
        >= 1e6 => (value / 1e6).ToString("0.##", CultureInfo.InvariantCulture) + "M",
        >= 1e4 => (value / 1e3).ToString("0.#", CultureInfo.InvariantCulture) + "k",
        _ => value.ToString("#,0.###", CultureInfo.InvariantCulture),
    };

    /// <summary>An axis that reaches 10k writes all its thousands that way.</summary>
    public static string OnAxis(double value, double highest) =>
        highest >= 1e4 && value is >= 1e3 and < 1e4 ? (value / 1e3).ToString("0.#", CultureInfo.InvariantCulture) + "k" : Compact(value);

    public static string Quantity(double value, Metric metric) => WithUnit(Number(value), metric);

    public static string WithUnit(string numbers, Metric metric) => metric.Unit is "" or ['%', ..] ? numbers + metric.Unit : $"{numbers} {metric.Unit}";

    public static string Factor(double ratio) => ratio.ToString(ratio >= 99.95 ? "N0" : ratio >= 9.995 ? "N1" : "N2", CultureInfo.InvariantCulture);

    public static string Percent(double share) => (share * 100).ToString("N0", CultureInfo.InvariantCulture) + "%";

    public static string Duration(TimeSpan time) =>
        time.TotalSeconds < 90 ? $"{Number(Math.Ceiling(time.TotalSeconds))} s" : $"{Number(Math.Round(time.TotalMinutes))} min";

    public static string Count(double count, string noun) => $"{Number(count)} {noun}{(count == 1 ? "" : "s")}";

    /// <summary>An item with a comma of its own, such as "Kestrel, no spinning", makes the separator a semicolon.</summary>
    public static string List(IEnumerable<string> items) => items.ToArray() switch
    {
        [.. { Length: > 0 } rest, string last] => $"{string.Join(rest.Any(item => item.Contains(", ")) ? "; " : ", ", rest)} and {last}",
        var one => string.Concat(one),
    };

    /// <summary>A message with a full stop at its end, so that another can follow it.</summary>
    public static string Sentence(string text) => text.EndsWith('.') ? text : text + ".";

    /// <summary>A label as it starts a heading. Percentiles, such as p99, keep their small letter.</summary>
    public static string Capitalized(string label) =>
        label is [char first, char second, ..] && !char.IsDigit(second) ? char.ToUpperInvariant(first) + label[1..] : label;
}
