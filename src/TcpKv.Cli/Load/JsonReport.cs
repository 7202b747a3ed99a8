using System.Text.Json;
using System.Text.Json.Serialization;

namespace TcpKv.Cli.Load;

/// <summary>The file that <c>--Json</c> names.</summary>
internal static class JsonReport
{
    public const int Version = 1;

    private static readonly JsonSerializerOptions Json = new(JsonSerializerDefaults.Web)
    {
        WriteIndented = true,
        NewLine = "\n",
        Converters = { new JsonStringEnumConverter() },
    };

    /// <summary>Fails before a run, and not after it, if its report could not be saved. An earlier report stays as it is.</summary>
    public static void RequireWritable(string? path, string flag = "Json")
    {
        if (path is null)
            return;

        try
        {
            var options = Path.Exists(path) ? FileOptions.None : FileOptions.DeleteOnClose;
            File.OpenHandle(path, FileMode.OpenOrCreate, FileAccess.Write, FileShare.ReadWrite, options).Dispose();
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException or ArgumentException)
        {
            throw CliException.Usage($"--{flag}: {error.Message}");
        }
    }

    public static void Save(string? path, object report)
    {
        if (path is not null)
            File.WriteAllText(path, JsonSerializer.Serialize(report, Json) + "\n");
    }
}
