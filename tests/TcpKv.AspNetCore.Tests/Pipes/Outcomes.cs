using System.Diagnostics.CodeAnalysis;
using System.Runtime.CompilerServices;

namespace TcpKv.AspNetCore.Tests.Pipes;

/// <summary>What calls on a pipe gave, as text that can be compared with another pipe's.</summary>
internal sealed class Outcomes<TResult>(Func<TResult, string> describe)
{
    private readonly List<(ValueTaskAwaiter<TResult> Awaiter, Task? Resumed)> _pending = [];

    public bool HasPending => _pending.Count > 0;

    public static string Of(Func<string> call)
    {
        try
        {
            return call();
        }
        catch (Exception error) when (error is InvalidOperationException or OperationCanceledException or ArgumentException or IOException)
        {
            return error.GetType().Name;
        }
    }

    public static string Of(Action call) => Of(() =>
    {
        call();
        return "done";
    });

    [SuppressMessage("Reliability", "CA2012", Justification = "Misuse is what is compared.")]
    public string Begin(Func<ValueTask<TResult>> operation, bool awaits) => Of(() =>
    {
        ValueTaskAwaiter<TResult> awaiter = operation().GetAwaiter();
        if (awaiter.IsCompleted) return describe(awaiter.GetResult());

        var resumed = new TaskCompletionSource();
        if (awaits) awaiter.UnsafeOnCompleted(resumed.SetResult);
        _pending.Add((awaiter, awaits ? resumed.Task : null));
        return "pending";
    });

    /// <summary>Takes the results that have come, once those who waited for them have been resumed.</summary>
    public string Collect()
    {
        if (!HasPending || !_pending[0].Awaiter.IsCompleted) return $"{_pending.Count} pending";

        foreach ((_, Task? resumed) in _pending) resumed?.Done();
        string results = string.Join(", ", _pending.Select(pending => Of(() => describe(pending.Awaiter.GetResult()))));
        _pending.Clear();
        return results;
    }
}
