namespace TcpKv.Cli.Tests;

/// <summary>The examples stand in for a user's own programs.</summary>
internal static class Examples
{
    public static string ToolPath { get; } = Path.ChangeExtension(typeof(Tool).Assembly.Location, OperatingSystem.IsWindows() ? "exe" : null);

    public static string Program(string name) => Path.GetFullPath(((string)AppContext.GetData("ExampleProgram")!).Replace("{0}", name));

    public static string Repository { get; } = Path.GetFullPath(Path.Combine(Program("Echo"), "../../../../../.."));

    public static string FrameworksApp { get; } = TestProgram("TcpKv.FrameworksApp");

    public static string HookProbe { get; } = TestProgram("TcpKv.HookProbe");

    public static string Script(string name, string file = "script.json") => Path.GetFullPath(Path.Combine(Program(name), "../../../..", file));

    public static Testing.ServerProcess Start(string name, params string[] options) =>
        Testing.ServerProcess.StartProgram(Program(name), "Application started", ["--Port", "0", .. options]);

    private static string TestProgram(string name) => Program(name).Replace(Path.Combine(Repository, "examples"), Path.Combine(Repository, "tests"));
}
