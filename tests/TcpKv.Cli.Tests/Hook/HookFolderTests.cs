using TcpKv.Cli.Tests.Compare;

namespace TcpKv.Cli.Tests.Hook;

/// <summary>The folder that <c>tcpkv hook</c> writes, and an app that can't use its files.</summary>
public sealed class HookFolderTests : HookedProbe
{
    [SkippableFact]
    public async Task An_app_with_an_engine_of_its_own_is_left_as_it_is()
    {
        // With no deps.json, every assembly in its folder is the app's.
        using var app = new TempFolder();
        foreach (string file in (string[])[Examples.HookProbe + ".dll", Examples.HookProbe + ".runtimeconfig.json", typeof(Engine.TcpServer).Assembly.Location])
            File.Copy(file, app.File(Path.GetFileName(file)));

        string output = await RunAsync(0, "dotnet", [app.File("TcpKv.HookProbe.dll"), "Slim"], await WriteHookAsync());

        Assert.Contains(OnKestrel, output);
        Assert.DoesNotContain(NoSpinning, output);
        Assert.DoesNotContain(LeftAlone, output);
    }

    [SkippableTheory]
    [InlineData("TcpKv.Hook.dll")]
    [InlineData("TcpKv.Engine.dll")]
    public async Task An_app_starts_though_the_folder_lacks_a_file(string file)
    {
        string variable = await WriteHookAsync();
        File.Delete(Folder.File(file));

        string output = await RunAsync(0, Examples.HookProbe, ["Slim"], variable);

        Assert.Contains(OnKestrel, output);
        Assert.Contains(LeftAlone, output);
    }

    [Fact]
    public async Task Writing_it_again_leaves_the_files_that_running_programs_have_open()
    {
        await WriteHookAsync();
        string[] files = Directory.GetFiles(Folder.Path);
        File.WriteAllText(Folder.File("TcpKv.Engine.dll"), "an earlier release");
        using var running = new StreamReader(File.Open(Folder.File("TcpKv.Engine.dll"), FileMode.Open, FileAccess.Read, FileShare.Read | FileShare.Delete));

        await WriteHookAsync();

        Assert.Equal("an earlier release", running.ReadToEnd());
        Assert.StartsWith("MZ", File.ReadAllText(Folder.File("TcpKv.Engine.dll")));
        Assert.Equal(files.Order(), Directory.GetFiles(Folder.Path).Order());
    }

    [Fact]
    public async Task A_folder_that_would_not_do_is_refused()
    {
        File.WriteAllText(Folder.File("Shop.runtimeconfig.json"), "{}");
        (string[] Flags, string Message)[] cases =
            [([], "Give --Output"), (["--Output", Folder.Path], "holds a program"), (["--Output", Folder.File($"a{Path.PathSeparator}b")], "can't hold a path")];

        foreach ((string[] flags, string message) in cases)
        {
            (int status, string output) = await Samples.ToolAsync(["hook", .. flags]);
            Assert.Equal(ExitCodes.Usage, status);
            Assert.Contains(message, output);
        }
        Assert.Single(Directory.GetFileSystemEntries(Folder.Path));
    }
}
