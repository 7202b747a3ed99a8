using System.Text.Encodings.Web;
using System.Text.Json;
using System.Text.Json.Serialization;

namespace TcpKv.Cli.Reports;

/// <summary>Reads and writes results.json.</summary>
internal static class ResultsFile
{
    public const string Name = "results.json";

    private static readonly JsonSerializerOptions Json = new(JsonSerializerDefaults.Web)
    {
        WriteIndented = true,
        NewLine = "\n",
        Encoder = JavaScriptEncoder.UnsafeRelaxedJsonEscaping,
        DefaultIgnoreCondition = JsonIgnoreCondition.WhenWritingNull,
        ReadCommentHandling = JsonCommentHandling.Skip,
        AllowTrailingCommas = true,
        RespectNullableAnnotations = true,
        RespectRequiredConstructorParameters = true,
        Converters = { new JsonStringEnumConverter(JsonNamingPolicy.CamelCase, allowIntegerValues: false) },
    };

    /// <summary>Replaces the file in one step, so that a run that is killed leaves its last whole version.</summary>
    public static void Save(RunResults results, string directory)
    {
        string path = Path.Combine(directory, Name);
        File.WriteAllText(path + ".tmp", JsonSerializer.Serialize(results, Json) + "\n");
        File.Move(path + ".tmp", path, overwrite: true);
    }

    /// <summary>The file that a user means by a path, which may be its directory.</summary>
    public static string Locate(string path) => Directory.Exists(path) ? Path.Combine(path, Name) : path;

    /// <exception cref="CliException">The message names the file and the cause.</exception>
    public static RunResults Load(string path)
    {
        try
        {
            return Parse(File.ReadAllText(path));
        }
        catch (JsonException error)
        {
            string place = error.LineNumber is { } line ? $" (line {line + 1})" : "";
            throw CliException.Usage($"{path} is not a results file of tcpkv compare{place}: {error.Message}");
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException or InvalidDataException or ArgumentException)
        {
            throw CliException.Usage($"Cannot read {path}: {error.Message}");
        }
    }

    private static RunResults Parse(string text)
    {
        // The version is read alone first, since a later format may not fit these types at all.
        int version = JsonSerializer.Deserialize<Header>(text, Json)?.Version ?? throw new JsonException("It has no version.");
        if (version is < 1 or > RunResults.CurrentVersion)
            throw new InvalidDataException($"its format is version {version}, and this tcpkv reads up to {RunResults.CurrentVersion}. Update tcpkv.");

        RunResults results = JsonSerializer.Deserialize<RunResults>(text, Json)!;
        RequireNoNulls(results.Machine.Values, results.Warnings, results.Metrics, results.Suites);
        foreach (SuiteResult suite in results.Suites)
        {
            RequireNoNulls(suite.Notes, suite.Scenarios);
            suite.Scenarios.ForEach(scenario => Check(scenario, results));
        }

        return results;
    }

    private static void Check(ScenarioResult scenario, RunResults results)
    {
        RequireNoNulls(scenario.Notes, scenario.Entries, scenario.Columns, scenario.Charts);
        scenario.Entries.ForEach(entry => RequireNoNulls(entry.Notes, entry.Rounds));

        var values = scenario.Entries.SelectMany(entry => entry.Rounds.Append(entry.Pooled?.Percentiles ?? [])).SelectMany(round => round).ToList();
        string[] keys = [scenario.RankBy, .. scenario.Columns, .. scenario.Charts, .. values.Select(value => value.Key)];
        if (keys.Except(results.Metrics.Select(metric => metric.Key)).FirstOrDefault() is { } unknown)
            throw new JsonException($"'{scenario.Name}' uses the metric '{unknown}', which the file doesn't declare.");
        if (values.Find(value => !double.IsFinite(value.Value) || value.Value < 0).Key is { } impossible)
            throw new JsonException($"'{scenario.Name}' has a value of '{impossible}' that is negative or not a number.");
    }

    private static void RequireNoNulls(params IEnumerable<object?>[] lists)
    {
        if (lists.Any(list => list.Contains(null)))
            throw new JsonException("A list in it holds null.");
    }

    private sealed record Header(int? Version = null);
}
