// A service on EF Core and PostgreSQL, with Npgsql's default pool, that has never heard of TcpKv. The script with-postgres gives it a database:
//   dotnet build examples/Orders -c Release -o out
//   examples/Orders/with-postgres tcpkv compare --App out/Orders --Url /products/7 --Rate 1000
// To measure its writes, give --Url /orders --Body examples/Orders/order.json instead.
using Microsoft.EntityFrameworkCore;
using Orders;

var builder = WebApplication.CreateBuilder(args);
builder.Logging.AddFilter("Microsoft.AspNetCore", LogLevel.Warning).AddFilter("Microsoft.EntityFrameworkCore", LogLevel.Warning);

string connectionString = builder.Configuration.GetConnectionString("Orders")
    ?? throw new InvalidOperationException("Set ConnectionStrings__Orders to a PostgreSQL connection string, or run this under examples/Orders/with-postgres.");
builder.Services.AddDbContextPool<OrdersDb>(options => options.UseNpgsql(connectionString));

var app = builder.Build();
using (IServiceScope scope = app.Services.CreateScope())
    await scope.ServiceProvider.GetRequiredService<OrdersDb>().Database.EnsureCreatedAsync();

app.MapGet("/products/{id:int}", async (int id, OrdersDb db) =>
    await db.Products.AsNoTracking().FirstOrDefaultAsync(product => product.Id == id) is { } found ? Results.Ok(found) : Results.NotFound());

app.MapPost("/orders", async (NewOrder wanted, OrdersDb db) =>
{
    if (wanted.Quantity < 1 || await db.Products.FindAsync(wanted.Product) is not { } product)
        return Results.BadRequest("An order needs a product that exists, and a quantity of 1 or more.");

    var order = new Order { ProductId = product.Id, Quantity = wanted.Quantity, Total = wanted.Quantity * product.Price };
    db.Orders.Add(order);
    await db.SaveChangesAsync();
    return Results.Created($"/orders/{order.Id}", order);
});
app.Run();
