using System.Text;
using System.Text.Json;
using Spectre.Console;

namespace TcpKv.Cli.Tests.Load;

/// <summary>A command of the tool, running in this process, whose output can be read while it runs.</summary>
internal sealed class ToolRun : IDisposable
{
    private readonly SharedWriter _output = new();
    private readonly CancellationTokenSource _interrupt = new();
    private readonly TempFolder _folder = new();
    private readonly Task<int> _status;

    /// <param name="commandLine">Words with spaces between. <c>FOLDER</c> stands for an empty folder.</param>
    public ToolRun(string commandLine)
    {
        var settings = new AnsiConsoleSettings { Out = new AnsiConsoleOutput(_output), Ansi = AnsiSupport.No, Interactive = InteractionSupport.No };
        string[] words = [.. commandLine.Split(' ', StringSplitOptions.RemoveEmptyEntries).Select(word => word.Replace("FOLDER", Folder, StringComparison.Ordinal))];
        _status = Task.Factory.StartNew(
            () => Tool.RunAsync(words, AnsiConsole.Create(settings), _output, _interrupt.Token), TaskCreationOptions.LongRunning).Unwrap();
    }

    public string Output => _output.ToString();

    public string Folder => _folder.Path;

    /// <summary>What <c>--Json FOLDER/report.json</c> saved.</summary>
    public JsonElement Report => JsonSerializer.Deserialize<JsonElement>(File.ReadAllText(_folder.File("report.json")));

    public void WaitFor(string text)
    {
        try
        {
            Wait.Until(() => Output.Contains(text, StringComparison.Ordinal), $"the tool to print '{text}'");
        }
        catch (TimeoutException error)
        {
            throw new TimeoutException($"{error.Message} It printed:\n{Output}");
        }
    }

    public void Interrupt() => _interrupt.Cancel();

    /// <summary>Waits for the end, and checks the exit status and what was printed.</summary>
    public void Expect(int status, params string[] texts)
    {
        Wait.Until(() => _status.IsCompleted, "the tool to end");
        Assert.True(_status.Result == status, $"The exit status was {_status.Result}, not {status}:\n{Output}");
        Assert.All(texts, text => Assert.True(Output.Contains(text, StringComparison.Ordinal), $"'{text}' is not in:\n{Output}"));
    }

    public void Dispose()
    {
        Interrupt();
        Wait.Until(() => _status.IsCompleted, "the tool to end");
        _interrupt.Dispose();
        _folder.Dispose();
    }

    private sealed class SharedWriter : TextWriter
    {
        private readonly StringBuilder _text = new();

        public override Encoding Encoding => Encoding.UTF8;

        public override void Write(char value)
        {
            lock (_text)
                _text.Append(value);
        }

        public override string ToString()
        {
            lock (_text)
                return _text.ToString();
        }
    }
}
