using System.Diagnostics;
using Spectre.Console;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>Says what is being measured. It is drawn only between slices: an animation would take time from the load client.</summary>
internal sealed class ProgressLine(IAnsiConsole console)
{
    private static readonly TimeSpan LogInterval = TimeSpan.FromSeconds(5);

    private readonly Stopwatch _clock = Stopwatch.StartNew();
    private TimeSpan _nextLog;
    private int _drawn;

    public TimeSpan Elapsed => _clock.Elapsed;

    public void Show(string text)
    {
        string line = $"[{(int)Elapsed.TotalMinutes}:{Elapsed.Seconds:00}] {PlainText.Of(text)}";
        if (console.Profile.Out.IsTerminal)
        {
            Draw(string.Concat(line.Take(console.Profile.Width - 1)));
        }
        else if (Elapsed >= _nextLog)
        {
            console.Profile.Out.Writer.WriteLine(line);
            _nextLog = Elapsed + LogInterval;
        }
    }

    /// <summary>Writes a line that stays.</summary>
    public void WriteLine(string text)
    {
        Clear();
        console.Profile.Out.Writer.WriteLine(PlainText.Of(text));
    }

    public void Clear()
    {
        if (_drawn > 0)
            Draw("");
    }

    private void Draw(string line)
    {
        console.Profile.Out.Writer.Write($"\r{line.PadRight(_drawn)}\r");
        _drawn = line.Length;
    }
}
