using System.Diagnostics.Metrics;
using System.Globalization;
using System.Runtime;
using System.Text;

namespace TcpKv.Hook;

/// <summary>Keeps counters in a file, from which the tool learns when an app is warm and how much of its work avoided the thread pool.</summary>
internal sealed class CounterExport
{
    private readonly StringBuilder _lines = new();
    private long _requestsOnLoop;
    private long _requestsOnPool;

    /// <summary>Does nothing unless the tool started this process.</summary>
    public static void Start()
    {
        if (Environment.GetEnvironmentVariable(HookContract.FolderVariable) is not { } folder)
            return;

        // A timer would wake the thread pool, whose cost is what the tool measures.
        string path = Path.Combine(folder, HookContract.CountersFile + Environment.ProcessId);
        new Thread(() => new CounterExport().KeepWriting(path)) { Name = "TcpKv counters", IsBackground = true }.Start();
    }

    private static void ListenIfWanted(Instrument instrument, MeterListener listener)
    {
        if (instrument.Name is HookContract.RequestsCounter or HookContract.CompletionsCounter)
            listener.EnableMeasurementEvents(instrument);
    }

    private void KeepWriting(string path)
    {
        using var listener = new MeterListener { InstrumentPublished = ListenIfWanted };
        listener.SetMeasurementEventCallback<long>(OnMeasured);
        listener.Start();
        while (true)
        {
            Thread.Sleep(HookContract.CountersInterval);
            _lines.Clear();
            AddLine(HookContract.CompilationCounter, "any", (long)JitInfo.GetCompilationTime().TotalMilliseconds);
            AddLine(HookContract.RequestsCounter, "loop", Interlocked.Read(ref _requestsOnLoop));
            AddLine(HookContract.RequestsCounter, "pool", Interlocked.Read(ref _requestsOnPool));
            try
            {
                listener.RecordObservableInstruments();
                File.WriteAllText(path + ".tmp", _lines.ToString());
                File.Move(path + ".tmp", path, overwrite: true);
            }
            catch (Exception error) when (error is IOException or UnauthorizedAccessException or AggregateException)
            {
                // The tool is reading the file or has ended, or the host is stopping. None of those may end the app.
            }
        }
    }

    /// <summary>An observable counter gives its total, on this type's thread. The counter of requests gives each one, on the request's thread.</summary>
    private void OnMeasured(Instrument instrument, long value, ReadOnlySpan<KeyValuePair<string, object?>> tags, object? state)
    {
        if (tags is not [{ Key: "thread", Value: string thread }])
            return;

        if (instrument.IsObservable)
            AddLine(instrument.Name, thread, value);
        else if (instrument.Name == HookContract.RequestsCounter)
            Interlocked.Add(ref thread == "loop" ? ref _requestsOnLoop : ref _requestsOnPool, value);
    }

    private void AddLine(string counter, string thread, long total) => _lines.Append(CultureInfo.InvariantCulture, $"{counter} {thread} {total}\n");
}
