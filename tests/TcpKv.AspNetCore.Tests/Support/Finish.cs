namespace TcpKv.AspNetCore.Tests.Support;

/// <summary>Blocks until something is done. A test that awaited a pipe would go on inline, on the very loop that it needs.</summary>
internal static class Finish
{
    public static T Done<T>(this ValueTask<T> work) => work.AsTask().Done();

    public static T Done<T>(this Task<T> work) => work.WaitAsync(Wait.Limit).GetAwaiter().GetResult();

    public static void Done(this Task work) => work.WaitAsync(Wait.Limit).GetAwaiter().GetResult();

    public static void Done(this CancellationToken token) => Assert.True(token.WaitHandle.WaitOne(Wait.Limit), "The token wasn't cancelled.");
}
