using System.Diagnostics.Metrics;
using System.Globalization;
using System.Runtime;
using System.Text;

namespace TcpKv.Hook;

/// <summary>Keeps counters in a file, from which the tool learns when an app is warm and how much of its work avoided the thread pool.</summary>
internal static class CounterExport
{
    /// <summary>Does nothing unless the tool started this process.</summary>
    public static void Start()
    {
        // A timer would wake the thread pool, whose cost is what the tool measures.
        if (Environment.GetEnvironmentVariable(HookContract.FolderVariable) is { } folder)
            new Thread(() => KeepWriting(Path.Combine(folder, HookContract.CountersFile + Environment.ProcessId))) { Name = "TcpKv counters", IsBackground = true }.Start();
    }

    private static void KeepWriting(string path)
    {
        var lines = new StringBuilder();
        using var listener = new MeterListener { InstrumentPublished = ListenIfWanted };
        listener.SetMeasurementEventCallback<long>((instrument, total, tags, _) => Add(instrument.Name, tags.ToArray().FirstOrDefault(tag => tag.Key == "thread").Value, total));
        listener.Start();
        for (; ; lines.Clear())
        {
            Thread.Sleep(HookContract.CountersInterval);
            try
            {
                Add(HookContract.CompilationCounter, "any", (long)JitInfo.GetCompilationTime().TotalMilliseconds);
                listener.RecordObservableInstruments();
                File.WriteAllText(path + ".tmp", lines.ToString());
                File.Move(path + ".tmp", path, overwrite: true);
            }
            catch (Exception error) when (error is IOException or UnauthorizedAccessException or AggregateException)
            {
                // The tool is reading the file or has ended, or the host is stopping. None of those may end the app.
            }
        }

        void Add(string counter, object? thread, long total) => lines.Append(CultureInfo.InvariantCulture, $"{counter} {thread} {total}\n");
    }

    private static void ListenIfWanted(Instrument instrument, MeterListener listener)
    {
        // Before release 1.3 the counter wasn't observable, and listening to it would add to the cost of each request.
        if (instrument is { IsObservable: true, Name: HookContract.RequestsCounter or HookContract.CompletionsCounter })
            listener.EnableMeasurementEvents(instrument);
    }
}
