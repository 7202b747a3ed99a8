using System.Reflection;
using System.Runtime.CompilerServices;

namespace TcpKv.FrameworksApp;

/// <summary>What real services do that has misled the comparison. Those that aren't routes are switched on by a setting that names a file.</summary>
internal static class Workloads
{
    public static void AddTo(WebApplication app)
    {
        int calls = 0;
        app.MapGet("/flaky", () => Interlocked.Increment(ref calls) % 2 == 1 ? Results.NotFound() : Results.Ok());
        app.MapGet("/compute", () => Compute(400_000));
        app.MapGet("/private", (HttpRequest request) => request.Headers.Authorization.Count > 0 ? Results.Ok() : Results.Unauthorized());

        if (app.Configuration["StartLog"] is { } startLog)
            File.AppendAllLines(startLog, [$"{Environment.GetEnvironmentVariable("TcpServer__Model") ?? "first"} {SpinLimitInUse()}"]);
        if (app.Configuration["JobLock"] is { } jobLock && TryLock(jobLock) is { } jobsOwn)
            new Thread(() => RunJob(jobsOwn)) { IsBackground = true }.Start();
        if (app.Configuration["DatabaseLock"] is { } databaseLock)
        {
            FileStream connection = TryLock(databaseLock) ?? throw new InvalidOperationException("Host=db;Password=hush: sorry, too many clients already");
            app.Lifetime.ApplicationStopped.Register(connection.Dispose);
        }
    }

    private static FileStream? TryLock(string path)
    {
        try
        {
            return new FileStream(path, FileMode.OpenOrCreate, FileAccess.Write, FileShare.None);
        }
        catch (IOException)
        {
            return null;
        }
    }

    private static void RunJob(FileStream held)
    {
        for (; held.CanWrite; Thread.Sleep(20))
            Compute(2_000_000);
    }

    /// <summary>A fixed amount of work, which costs the same from its first call on.</summary>
    [MethodImpl(MethodImplOptions.AggressiveOptimization | MethodImplOptions.NoInlining)]
    private static ulong Compute(int steps)
    {
        ulong value = 1;
        for (int step = 0; step < steps; step++)
            value = (value * 6364136223846793005) ^ (value >> 7);
        return value;
    }

    /// <summary>The thread pool has no public way to tell it.</summary>
    private static object SpinLimitInUse()
    {
        const BindingFlags Any = BindingFlags.Static | BindingFlags.Instance | BindingFlags.NonPublic;
        Type worker = Type.GetType("System.Threading.PortableThreadPool+WorkerThread", throwOnError: true)!;
        object semaphore = worker.GetFields(Any).Single(field => field.FieldType.Name == "LowLevelLifoSemaphore").GetValue(null)!;
        return semaphore.GetType().GetFields(Any).Single(field => field.Name is "_spinCount" or "_maxSpinCount").GetValue(semaphore)!;
    }
}
