using System.Globalization;

namespace TcpKv.Engine.Diagnostics;

/// <summary>The setting for how long the thread pool's idle workers spin. The runtime reads it once, when the pool is first used.</summary>
internal static class SpinLimit
{
    public const string Setting = "System.Threading.ThreadPool.UnfairSemaphoreSpinLimit";

    private const string Variable = "ThreadPool_UnfairSemaphoreSpinLimit";

    /// <summary>The value in the application's runtimeconfig.json, which a variable overrides.</summary>
    public static string? InRuntimeConfig => AppContext.GetData(Setting)?.ToString();

    public static bool IsGiven => InEnvironment is not null || InRuntimeConfig is not null;

    // The runtimeconfig.json may use another base, but zero is the same in each.
    public static bool IsZero => (InEnvironment ?? ParseHexadecimal(InRuntimeConfig)) == 0;

    // The runtime looks at the older prefix only if the newer variable is missing, and passes over a value that it can't read.
    private static int? InEnvironment =>
        ParseHexadecimal(Environment.GetEnvironmentVariable($"DOTNET_{Variable}") ?? Environment.GetEnvironmentVariable($"COMPlus_{Variable}"));

    private static int? ParseHexadecimal(string? text) =>
        int.TryParse(text is ['0', 'x', .. var digits] ? digits : text, NumberStyles.HexNumber, CultureInfo.InvariantCulture, out int limit) && limit >= 0
            ? limit
            : null;
}
