using Xunit;

namespace TcpKv.Testing;

/// <summary>Finds the other programs that some tests drive.</summary>
public static class Programs
{
    /// <summary>CI installs every program and sets this variable, so that no test can vanish there.</summary>
    public static bool AreRequired => Environment.GetEnvironmentVariable("TCPKVTEST_REQUIRE_PROGRAMS") == "1";

    /// <summary>The program's path. Without the program a skippable test is skipped, or fails in CI.</summary>
    public static string Require(string name, string debianPackage)
    {
        string[] folders = [.. (Environment.GetEnvironmentVariable("PATH") ?? "").Split(Path.PathSeparator), "/usr/sbin"];
        string? path = folders.Select(folder => Path.Combine(folder, name)).FirstOrDefault(File.Exists);
        SkipUnless(path is not null, $"{name} isn't installed. On Debian it is in {debianPackage}.");
        return path!;
    }

    /// <summary>For whatever else a test needs from the machine, such as the right to make a network namespace.</summary>
    public static void SkipUnless(bool isAvailable, string reason)
    {
        if (!isAvailable && AreRequired) throw new InvalidOperationException(reason);
        Skip.IfNot(isAvailable, reason);
    }
}
