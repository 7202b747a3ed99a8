namespace TcpKv.Examples.Tests;

/// <summary>A PostgreSQL server on loopback, with an empty database of its own.</summary>
internal sealed class Postgres : IDisposable
{
    // Debian keeps the server's programs off the path, in a folder for each version.
    private const string DebianFolder = "/usr/lib/postgresql";

    private readonly string _programs;
    private readonly TempFolder _folder;

    public Postgres()
    {
        string? debian = Directory.Exists(DebianFolder) ? Directory.GetFiles(DebianFolder, "initdb", SearchOption.AllDirectories).Max() : null;
        _programs = Path.GetDirectoryName(debian ?? Programs.Require("initdb", "postgresql"))!;
        _folder = new TempFolder();
        if (Environment.IsPrivilegedProcess) ProgramRun.Succeed("chown", "nobody", _folder.File(""));
        Run("initdb", "--username", "postgres", "--auth", "trust", "--no-sync", "--no-locale");
        Run("pg_ctl", "start", "--log", _folder.File("log"), "--options", $"-p {Port} -h 127.0.0.1 -k '' -F");
    }

    public int Port { get; } = FreePort.Find();

    public string Program(string name) => Path.Combine(_programs, name);

    public void Dispose()
    {
        Run("pg_ctl", "stop", "--mode", "immediate");
        _folder.Dispose();
    }

    private void Run(string name, params string[] arguments)
    {
        // The server refuses to run as root.
        string[] user = Environment.IsPrivilegedProcess ? ["setpriv", "--reuid", "nobody", "--regid", "nogroup", "--clear-groups"] : [];
        ProgramRun.Succeed("env", [.. user, Program(name), "--pgdata", _folder.File("data"), .. arguments]);
    }
}
